"""A zoo: which of many models got which target sample right."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from shortcut_audit.audits.oodselect.runs import Run
from shortcut_audit.core.errors import AuditError
from shortcut_audit.core.files import atomic
from shortcut_audit.core.metrics import decisions
from shortcut_audit.core.predictions import read_probabilities
from shortcut_audit.core.progress import progress
from shortcut_audit.core.tables import read_table, write_table
from shortcut_audit.data.samples import in_source, in_target, labelled, labels_of
from shortcut_audit.study.shifts import Shift


@dataclass(frozen=True)
class Zoo:
    correct: NDArray[np.bool_]  # models x samples
    models: pd.DataFrame
    samples: pd.DataFrame

    def save(self, folder: Path) -> None:
        with atomic(folder / "correct.npy") as scratch:
            np.save(scratch, self.correct)
        write_table(self.models, folder / "models.parquet")
        write_table(self.samples, folder / "samples.parquet")

    @classmethod
    def load(cls, folder: Path) -> "Zoo":
        models, samples = (read_table(folder / f"{name}.parquet") for name in ("models", "samples"))
        correct = np.load(folder / "correct.npy")
        if correct.shape != (len(models), len(samples)):
            raise AuditError(
                f"In {folder}, correct.npy is {correct.shape}, but the tables list "
                f"{len(models)} models and {len(samples)} samples. Build the zoo again."
            )
        return cls(correct, models, samples)


def assemble(runs: Sequence[tuple[Run, Path]], source: pd.DataFrame, pool: pd.DataFrame) -> Zoo:
    """From the prediction files of each run, which lie in the folder given with it."""
    scored = pd.concat([source, pool])
    correct, models = [], []
    for run, folder in progress(runs, len(runs), "reading runs"):
        for file in run.prediction_files():
            answers = decisions(read_probabilities(folder / file, scored))
            right = answers == labels_of(scored)
            correct.append(right[len(source) :])
            models.append(
                {
                    "model_id": file.removesuffix("_predictions.csv"),
                    "run_id": run.run_id,
                    "family": run.family,
                    "id_accuracy": right[: len(source)].mean(),
                    "split": run.part,
                    "top_answer_share": np.bincount(answers[len(source) :]).max() / len(pool),
                }
            )
    return Zoo(np.array(correct), pd.DataFrame(models), pool)


def held_out(samples: pd.DataFrame, shift: Shift) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The source images that measure ID accuracy, and the pool of target images.

    A patient whom the zoo met in the source is not out of distribution in the target.
    """
    source, target = samples[in_source(samples, shift)], samples[in_target(samples, shift)]
    met = labelled(source, "train", "val")["group_id"]
    pool = labelled(target[~target["group_id"].isin(met)], "train", "val", "test")
    return labelled(source, "val", "test"), pool
