"""Reads and writes a zoo's folder."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from shortcut_audit.audits.oodselect.distances import DISTANCES
from shortcut_audit.audits.oodselect.zoo import HeldOut, Zoo
from shortcut_audit.core.errors import AuditError, listing
from shortcut_audit.core.files import write_array
from shortcut_audit.core.tables import read_table, write_table

FILES = ("correct.npy", "models.parquet", "samples.parquet")
SOURCE_FILES = ("source_correct.npy", "source_samples.parquet")


def write_zoo(zoo: Zoo, folder: Path) -> None:
    write_array(zoo.correct, folder / "correct.npy")
    write_table(zoo.models, folder / "models.parquet")
    write_table(zoo.samples, folder / "samples.parquet")
    if zoo.distances is not None:
        write_array(zoo.distances, folder / DISTANCES)
    if zoo.source:
        write_array(zoo.source.correct, folder / SOURCE_FILES[0])
        write_table(zoo.source.samples, folder / SOURCE_FILES[1])


def read_zoo(folder: Path) -> Zoo:
    if absent := [name for name in FILES if not (folder / name).is_file()]:
        raise AuditError(f"{folder} is not a whole zoo: it lacks {listing(absent)}.")
    models, samples = (read_table(folder / name).reset_index(drop=True) for name in FILES[1:])
    has_distances, source = (folder / DISTANCES).is_file(), None
    if all((folder / name).is_file() for name in SOURCE_FILES):
        source_samples = read_table(source_file := folder / SOURCE_FILES[1]).reset_index(drop=True)
        source_correct = _correct(folder / SOURCE_FILES[0], (len(models), len(source_samples)))
        source = HeldOut(source_correct, _identified(source_samples, source_file))
    return Zoo(
        _correct(folder / "correct.npy", (len(models), len(samples))),
        _checked_models(models, folder / "models.parquet"),
        _identified(samples, folder / "samples.parquet"),
        _array(folder / DISTANCES, (len(samples),)) if has_distances else None,
        source,
    )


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


def _checked_models(models: pd.DataFrame, path: Path) -> pd.DataFrame:
    for name in ("run_id", "id_accuracy"):
        if name not in models or models[name].isna().any():
            raise AuditError(f"{path} needs the column {name!r}, with a value for every model.")
    accuracy = pd.to_numeric(models["id_accuracy"], errors="coerce").astype(float)
    if not accuracy.between(0, 1).all():
        raise AuditError(f"In {path}, id_accuracy must be a share from 0 to 1, not a percentage.")
    return models.assign(id_accuracy=accuracy, run_id=models["run_id"].astype("str"))


def _identified(samples: pd.DataFrame, path: Path) -> pd.DataFrame:
    """Fills in the missing columns that a selection file needs, and no others."""
    if "sample_id" not in samples:
        samples = samples.assign(sample_id=[f"sample_{n}" for n in range(len(samples))])
    ids = samples["sample_id"].astype("str")
    if ids.isna().any() or ids.duplicated().any():
        raise AuditError(f"In {path}, every sample needs a sample_id of its own.")
    defaults = {"path": ids, "label": pd.Series(pd.NA, samples.index, "Int64")}
    samples = samples.assign(
        sample_id=ids, **{k: v for k, v in defaults.items() if k not in samples}
    )
    named = samples.get("class_name", samples["label"]).astype("str")
    return samples.assign(class_name=named, path=samples["path"].astype("str").fillna(ids))
