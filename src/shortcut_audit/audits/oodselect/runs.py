"""The training runs of a study's zoo: their settings, and the shards that hold their outputs.

A shard has an array for each run: probabilities, checkpoints x scored samples x classes.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from shortcut_audit.audits.oodselect.config import Schedule, ZooSettings, run_id
from shortcut_audit.audits.oodselect.splits import SPLIT_CYCLE
from shortcut_audit.core.metrics import Floats
from shortcut_audit.core.seeds import seed_for
from shortcut_audit.core.storage import Arrays
from shortcut_audit.core.summaries import Row
from shortcut_audit.core.workspace import progress
from shortcut_audit.models.config import Augment, Network, Training

# Learning rates are drawn between these powers of ten. Pretrained weights need the smallest steps.
HEAD_RATES = (-4, -2)
BUILT_IN_RATES = (-2.5, -1.7)
PRETRAINED_RATES = (-5, -3)
SCRATCH_RATES = (-3.5, -2.5)
# A shard's array of this name has each target sample's distance from the source.
DISTANCES = "distances"
# A mean over this many source samples is precise enough to rank the target samples.
REFERENCE_SAMPLES = 1000
# Blocks of this many target samples bound the memory of the pairwise distances.
BLOCK = 4096


@dataclass(frozen=True)
class ZooRun:
    seed: int
    training: Training
    train_share: float
    # The share of the backbone's features that a linear head sees.
    feature_share: float

    def share_of(self, samples: pd.DataFrame) -> pd.DataFrame:
        """Returns the run's training samples. Unequal shares spread the runs' accuracy."""
        groups = samples.loc[samples["split"] == "train", "group_id"].unique()
        order = np.random.default_rng(self.seed).permutation(len(groups))
        kept = groups[order[: math.ceil(self.train_share * len(groups))]]
        return samples[samples["group_id"].isin(kept)]


def plan_run(name: str, network: Network | None, schedule: Schedule, seed: int) -> ZooRun:
    """Draws a run's settings from its name alone, so that a zoo can grow.

    Without a network, the run trains a head on stored features.
    """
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
    return ZooRun(run_seed, training, rng.uniform(0.5, 1), rng.uniform(0.25, 1))


def source_distances(features: NDArray[np.floating], sources: int) -> Floats:
    """Returns each target row's mean distance from the source rows, which come first."""
    chosen = np.random.default_rng(0).permutation(sources)[:REFERENCE_SAMPLES]
    reference, distances = features[chosen].astype(np.float64), []
    for start in range(sources, len(features), BLOCK):
        block = features[start : start + BLOCK].astype(np.float64)
        squares = (block**2).sum(axis=1)[:, None] + (reference**2).sum(axis=1)
        distances.append(np.sqrt((squares - 2 * block @ reference.T).clip(min=0)).mean(axis=1))
    return np.concatenate(distances)


def checkpoints(settings: ZooSettings, shards: Sequence[Arrays]) -> Iterator[tuple[Row, Floats]]:
    """Yields each model's metadata and probabilities.

    `shards` lists all shards of the zoo's first member, then all shards of the next.
    """
    contents = zip(product(settings.members, settings.shards), shards, strict=True)
    for (member, numbers), shard in progress(contents, len(shards), "reading shards"):
        for number in (number for number in numbers if number < settings.runs):
            name = run_id(member.key, number)
            for count, probabilities in enumerate(shard[name], start=1):
                metadata = {
                    "model_id": f"{name}/global_step_{count * settings.steps_per_checkpoint}",
                    "run_id": name,
                    "family": member.family_name,
                    "mode": "transfer" if member.frozen else "finetune",
                    "split": SPLIT_CYCLE[number % len(SPLIT_CYCLE)],
                }
                yield metadata, probabilities
