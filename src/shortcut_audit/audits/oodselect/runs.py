"""The settings of each run of a zoo, drawn from its name alone, so that a zoo can grow."""

import math
from dataclasses import dataclass

import numpy as np
import pandas as pd

from shortcut_audit.audits.oodselect.zoo_config import Schedule
from shortcut_audit.core.seeds import seed_for
from shortcut_audit.models.config import Augment, Network, Training

# The powers of ten between which learning rates are drawn.
HEAD_RATES, OWN_RATES, PRETRAINED_RATES, SCRATCH_RATES = (
    (-4, -2),
    (-2.5, -1.7),
    (-5, -3),
    (-3.5, -2.5),
)


@dataclass(frozen=True)
class Run:
    run_id: str
    seed: int
    training: Training
    train_share: float
    # For a head: the share of its backbone's features that it sees.
    feature_share: float

    def share_of(self, samples: pd.DataFrame) -> pd.DataFrame:
        """Runs see different shares of the groups, which spreads their accuracy."""
        groups = samples.loc[samples["split"] == "train", "group_id"].unique()
        order = np.random.default_rng(self.seed).permutation(len(groups))
        kept = groups[order[: math.ceil(self.train_share * len(groups))]]
        return samples[samples["group_id"].isin(kept)]


def run_id(member: str, number: int) -> str:
    return f"{member}-{number:04d}"


def plan_run(name: str, network: Network | None, schedule: Schedule, seed: int) -> Run:
    """Without a network, that of a head on stored features."""
    own_seed, exponents = seed_for(seed, "zoo", name), tuple[float, float](HEAD_RATES)
    random = np.random.default_rng(own_seed)
    if network and network.is_own:
        exponents = OWN_RATES
    elif network:
        exponents = PRETRAINED_RATES if network.pretrained else SCRATCH_RATES
    training = Training(
        epochs=schedule.checkpoints,
        steps_per_epoch=schedule.steps_per_checkpoint,
        learning_rate=10 ** random.uniform(*exponents),
        weight_decay=10 ** random.uniform(-4, -1),
        balanced=False,
        augment=Augment(shift=0),
    )
    return Run(name, own_seed, training, random.uniform(0.5, 1), random.uniform(0.25, 1))
