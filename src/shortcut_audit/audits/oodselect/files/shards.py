"""Assembles a study's zoo from the stored outputs of its runs.

A shard's folder has a file for each run: probabilities, checkpoints x scored samples x classes.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from shortcut_audit.audits.oodselect import zoo_config as zoo
from shortcut_audit.audits.oodselect.distances import DISTANCES
from shortcut_audit.audits.oodselect.parts import PART_CYCLE
from shortcut_audit.audits.oodselect.runs import run_id
from shortcut_audit.audits.oodselect.zoo import HeldOut, Zoo, model_row
from shortcut_audit.core.metrics import decisions
from shortcut_audit.core.workspace import progress
from shortcut_audit.data.samples import labels_of


@dataclass(frozen=True)
class Checkpoint:
    metadata: dict[str, str]
    probabilities: NDArray[np.float32]


def checkpoints(settings: zoo.Zoo, shards: Sequence[Path]) -> Iterator[Checkpoint]:
    """`shards` lists all folders of the zoo's first member, then all folders of the next."""
    folders = zip(product(settings.members, settings.shards), shards, strict=True)
    for (member, numbers), folder in progress(folders, len(shards), "reading shards"):
        for number in (number for number in numbers if number < settings.runs):
            name = run_id(member.key, number)
            for count, probabilities in enumerate(np.load(folder / f"{name}.npy"), start=1):
                metadata = {
                    "model_id": f"{name}/global_step_{count * settings.steps_per_checkpoint}",
                    "run_id": name,
                    "family": member.family_name,
                    "mode": "transfer" if member.frozen else "finetune",
                    "split": PART_CYCLE[number % len(PART_CYCLE)],
                }
                yield Checkpoint(metadata, probabilities)


def assemble(
    settings: zoo.Zoo, shards: Sequence[Path], source: pd.DataFrame, pool: pd.DataFrame
) -> Zoo:
    source_correct, correct, models = [], [], []
    y_true = labels_of(source), labels_of(pool)
    for checkpoint in checkpoints(settings, shards):
        source_pred, target_pred = np.split(decisions(checkpoint.probabilities), [len(source)])
        source_correct.append(source_pred == y_true[0])
        correct.append(target_pred == y_true[1])
        models.append(checkpoint.metadata | model_row(source_correct[-1], target_pred))
    distances, held_out = np.load(shards[0] / DISTANCES), HeldOut(np.array(source_correct), source)
    return Zoo(np.array(correct), pd.DataFrame(models), pool, distances, held_out)
