"""A zoo says which of many models got which target sample right. A user may supply its files."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from shortcut_audit.core.errors import AuditError, listing
from shortcut_audit.core.metrics import Floats, Integers
from shortcut_audit.core.storage import Stored
from shortcut_audit.core.summaries import Row
from shortcut_audit.core.tables import read_table
from shortcut_audit.data.samples import labels_of

# Each field of `Zoo` has a file of its name. The other fields are optional.
REQUIRED_FILES = ("correct.npy", "models.parquet", "samples.parquet")


@dataclass(frozen=True)
class Zoo(Stored):
    correct: NDArray[np.bool_]  # models x samples
    models: pd.DataFrame
    samples: pd.DataFrame
    # Each sample's distance from the source, in some network's features.
    distances: Floats | None = None
    # As `correct` and `samples`, for the source samples that `id_accuracy` was measured on.
    source_correct: NDArray[np.bool_] | None = None
    source_samples: pd.DataFrame | None = None

    @classmethod
    def from_path(cls, folder: Path) -> "Zoo":
        """Reads a zoo's folder, and checks that its files fit together."""
        if absent := [name for name in REQUIRED_FILES if not (folder / name).is_file()]:
            raise AuditError(f"{folder} is not a whole zoo: it lacks {listing(absent)}.")
        models, samples = _models(folder / "models.parquet"), _samples(folder / "samples.parquet")
        zoo = cls(_correct(folder / "correct.npy", (len(models), len(samples))), models, samples)
        if (file := folder / "distances.npy").is_file():
            zoo = replace(zoo, distances=_array(file, (len(samples),)))
        matrix, table = folder / "source_correct.npy", folder / "source_samples.parquet"
        if matrix.is_file() and table.is_file():
            source = _samples(table)
            correct = _correct(matrix, (len(models), len(source)))
            zoo = replace(zoo, source_correct=correct, source_samples=source)
        return zoo

    @classmethod
    def from_predictions(
        cls,
        predictions: Iterable[tuple[Row, Integers, Integers]],
        source: pd.DataFrame,
        pool: pd.DataFrame,
    ) -> "Zoo":
        """Scores models, each given as its metadata and its classes for `source` and for `pool`."""
        source_correct, correct, models = [], [], []
        source_true, pool_true = labels_of(source), labels_of(pool)
        for metadata, source_pred, pool_pred in predictions:
            source_correct.append(source_pred == source_true)
            correct.append(pool_pred == pool_true)
            accuracy, share = source_correct[-1].mean(), np.bincount(pool_pred).max() / len(pool)
            models.append(metadata | {"id_accuracy": accuracy, "top_answer_share": share})
        table = pd.DataFrame(models)
        return cls(np.array(correct), table, pool, None, np.array(source_correct), source)


def _correct(path: Path, shape: tuple[int, int]) -> NDArray[np.bool_]:
    correct = _array(path, shape)
    if correct.dtype != bool and not all(np.isin(row, (0, 1)).all() for row in correct):
        raise AuditError(f"{path} may hold only true and false, or 1 and 0.")
    return correct.astype(bool, copy=False)


def _array(path: Path, shape: tuple[int, ...]) -> NDArray[Any]:
    try:
        values = np.load(path)
    except (ValueError, EOFError) as error:
        raise AuditError(f"{path} is damaged ({error}). Build the zoo again.") from error
    if values.shape != shape:
        raise AuditError(
            f"{path} has the shape {values.shape}, where the tables of models and samples ask "
            f"for {shape}. Build the zoo again."
        )
    return values


def _models(path: Path) -> pd.DataFrame:
    models = read_table(path).reset_index(drop=True)
    for name in ("run_id", "id_accuracy"):
        if name not in models or models[name].isna().any():
            raise AuditError(f"{path} needs the column {name!r}, with a value for every model.")
    accuracy = pd.to_numeric(models["id_accuracy"], errors="coerce").astype(float)
    if not accuracy.between(0, 1).all():
        raise AuditError(f"In {path}, id_accuracy must be a share from 0 to 1, not a percentage.")
    return models.assign(id_accuracy=accuracy, run_id=models["run_id"].astype("str"))


def _samples(path: Path) -> pd.DataFrame:
    samples = with_defaults(read_table(path))
    if samples["sample_id"].isna().any() or samples["sample_id"].duplicated().any():
        raise AuditError(f"In {path}, every sample needs a sample_id of its own.")
    return samples


def with_defaults(samples: pd.DataFrame) -> pd.DataFrame:
    """Fills in the columns that a selection file needs."""
    samples = samples.reset_index(drop=True)
    ids = samples.get("sample_id", pd.Series([f"sample_{n}" for n in samples.index])).astype("str")
    paths = samples.get("path", ids).astype("str").fillna(ids)
    labels = samples.get("label", pd.Series(pd.NA, samples.index, "Int64"))
    names = samples.get("class_name", labels).astype("str")
    return samples.assign(sample_id=ids, path=paths, label=labels, class_name=names)
