"""The settings of each run of a zoo, drawn from its number alone, so that a zoo can grow."""

import math
from dataclasses import dataclass

import numpy as np
import pandas as pd

from shortcut_audit.core.seeds import seed_for
from shortcut_audit.study.models import Augment, Network, Training
from shortcut_audit.study.oodselect import ZooRecipe

# Checkpoints of one run are near copies, so runs, not checkpoints, are split 60/20/20.
PARTS = ("fit", "fit", "fit", "tune", "test")


@dataclass(frozen=True)
class Run:
    run_id: str
    part: str
    seed: int
    network_index: int
    network: Network
    training: Training
    train_share: float

    @property
    def family(self) -> str:
        if self.network.is_own:
            return f"{self.network.arch}-{self.network.width}"
        return self.network.arch + ("-pretrained" if self.network.pretrained else "")

    def share_of(self, samples: pd.DataFrame) -> pd.DataFrame:
        """Runs see different shares of the groups, which spreads their accuracy."""
        groups = samples.loc[samples["split"] == "train", "group_id"].unique()
        order = np.random.default_rng(self.seed).permutation(len(groups))
        kept = groups[order[: math.ceil(self.train_share * len(groups))]]
        return samples[samples["group_id"].isin(kept)]

    def prediction_files(self) -> list[str]:
        """One a checkpoint, named as OODSelect's authors name them."""
        steps = self.training.steps_per_epoch or 0
        return [
            f"{self.run_id}/global_step_{epoch * steps}_predictions.csv"
            for epoch in range(1, self.training.epochs + 1)
        ]


def plan_run(number: int, recipe: ZooRecipe, seed: int) -> Run:
    own_seed = seed_for(seed, "zoo", number)
    random = np.random.default_rng(own_seed)
    # Five runs in a row share a network, which puts every network in all three parts.
    index = number // len(PARTS) % len(recipe.networks)
    network = recipe.networks[index]
    exponents = (-5.0, -3.0) if network.pretrained else (-3.5, -2.5)
    if network.is_own:
        exponents = (-2.5, -1.7)
    training = Training(
        epochs=recipe.checkpoints,
        steps_per_epoch=recipe.steps_per_checkpoint,
        learning_rate=10 ** random.uniform(*exponents),
        weight_decay=10 ** random.uniform(-4, -1),
        balanced=False,
        augment=Augment(shift=0),
    )
    part = PARTS[number % len(PARTS)]
    return Run(
        f"run-{number:04d}", part, own_seed, index, network, training, random.uniform(0.5, 1)
    )
