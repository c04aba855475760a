"""From the stored outputs of a study's runs to its zoo.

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
from shortcut_audit.audits.oodselect.parts import DEALT
from shortcut_audit.audits.oodselect.runs import run_id
from shortcut_audit.audits.oodselect.zoo import HeldOut, Zoo, model_row
from shortcut_audit.core.metrics import decisions
from shortcut_audit.core.progress import progress
from shortcut_audit.data.samples import labels_of


@dataclass(frozen=True)
class Checkpoint:
    facts: dict[str, str]
    probabilities: NDArray[np.float32]


def checkpoints(settings: zoo.Zoo, shards: Sequence[Path]) -> Iterator[Checkpoint]:
    """`shards` has the folders of the first member, then those of the next."""
    folders = zip(product(settings.members, settings.shards), shards, strict=True)
    for (member, numbers), folder in progress(folders, len(shards), "reading shards"):
        for number in (number for number in numbers if number < settings.runs):
            name = run_id(member.key, number)
            for count, probabilities in enumerate(np.load(folder / f"{name}.npy"), start=1):
                facts = {
                    "model_id": f"{name}/global_step_{count * settings.steps_per_checkpoint}",
                    "run_id": name,
                    "family": member.kin,
                    "mode": "transfer" if member.frozen else "finetune",
                    "split": DEALT[number % len(DEALT)],
                }
                yield Checkpoint(facts, probabilities)


def assemble(
    settings: zoo.Zoo, shards: Sequence[Path], source: pd.DataFrame, pool: pd.DataFrame
) -> Zoo:
    right, correct, models = [], [], []
    known = labels_of(source), labels_of(pool)
    for checkpoint in checkpoints(settings, shards):
        at_home, away = np.split(decisions(checkpoint.probabilities), [len(source)])
        right.append(at_home == known[0])
        correct.append(away == known[1])
        models.append(checkpoint.facts | model_row(right[-1], away))
    distances, held = np.load(shards[0] / DISTANCES), HeldOut(np.array(right), source)
    return Zoo(np.array(correct), pd.DataFrame(models), pool, distances, held)
