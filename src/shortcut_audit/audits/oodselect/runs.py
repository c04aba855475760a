"""The settings of each run of a zoo, drawn from its name alone, so that a zoo can grow."""

import math
from dataclasses import dataclass

import numpy as np
import pandas as pd

from shortcut_audit.audits.oodselect.zoo_config import Schedule
from shortcut_audit.core.seeds import seed_for
from shortcut_audit.models.config import Augment, Network, Training

# The powers of ten between which learning rates are drawn.
HEAD_RATES, BUILT_IN_RATES, PRETRAINED_RATES, SCRATCH_RATES = (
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
    # The share of the backbone's features that a linear head sees.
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
    """Draws a run's settings. Without a network, the run trains a head on stored features."""
    run_seed, exponents = seed_for(seed, "zoo", name), tuple[float, float](HEAD_RATES)
    rng = np.random.default_rng(run_seed)
    if network and network.is_built_in:
        exponents = BUILT_IN_RATES
    elif network:
        exponents = PRETRAINED_RATES if network.pretrained else SCRATCH_RATES
    training = Training(
        epochs=schedule.checkpoints,
        steps_per_epoch=schedule.steps_per_checkpoint,
        learning_rate=10 ** rng.uniform(*exponents),
        weight_decay=10 ** rng.uniform(-4, -1),
        balanced=False,
        augment=Augment(shift=0),
    )
    return Run(name, run_seed, training, rng.uniform(0.5, 1), rng.uniform(0.25, 1))
