"""Prediction CSVs: one file per model and condition, and one row per sample."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from shortcut_audit.core.errors import AuditError
from shortcut_audit.core.files import atomic

# The environment numbers of a shift's domains.
SOURCE = 0
TARGET = 1
# The name of the files with a model's outputs under no marker.
CLEAN = "clean"
SCORE_COLUMNS = r"^p_\d+$"
# The names of the files with a model's outputs for the unedited images of a shift.
SOURCE_TEST = "source"
REAL_TARGET = "real"
VALIDATION = "validation"


def predictions_table(
    samples: pd.DataFrame,
    probabilities: NDArray[np.floating],
    environment: NDArray[np.intp] | int = 0,
    extra: Sequence[str] = (),
) -> pd.DataFrame:
    """`environment` numbers each row's domain, as OODSelect's authors do. `extra` adds columns."""
    number = pd.Series(environment, index=samples.index).astype(str)
    part = np.where(samples["split"] == "train", "_in", "_out")
    return samples[["sample_id", *extra, "split"]].assign(
        domain="env" + number + part,
        label=samples["label"],
        **{f"p_{label}": column for label, column in enumerate(probabilities.T)},
    )


def write_predictions(predictions: pd.DataFrame, path: Path) -> None:
    with atomic(path) as scratch:
        predictions.to_csv(scratch, index=False)


def read_predictions(path: Path) -> pd.DataFrame:
    frame = pd.read_csv(path, dtype={"sample_id": str, "case": str})
    frame.attrs["file"] = str(path)
    return frame


def scores_in(predictions: pd.DataFrame) -> NDArray[np.float64]:
    """Returns the probabilities in the table's own order."""
    return predictions.filter(regex=SCORE_COLUMNS).to_numpy(np.float64)


def probabilities_in(
    predictions: pd.DataFrame, samples: pd.DataFrame, key: str = "sample_id"
) -> NDArray[np.float64]:
    """The probabilities of `samples`, in their order: rows are matched by id, not position."""
    probabilities = predictions.set_index(key).filter(regex=SCORE_COLUMNS).reindex(samples[key])
    if absent := int(probabilities.isna().any(axis=1).sum()):
        raise AuditError(
            f"{predictions.attrs.get('file', 'A table')} has no prediction for {absent} of the "
            f"{len(samples)} samples it should cover. Delete it and run again."
        )
    return probabilities.to_numpy(dtype=np.float64)


def marked_name(marker: str) -> str:
    """The name of the files with a model's outputs under the marker."""
    return f"marked-{marker}"


def custom_name(edit: str) -> str:
    """The name of the files with a model's outputs under a user's own edit."""
    return f"edit-{edit}"


def stressed_name(test: str, generator: str | None = None) -> str:
    """The name of the files with a model's outputs under a stress test."""
    return f"{test}-{generator}" if generator else test
