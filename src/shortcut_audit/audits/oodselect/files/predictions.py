"""Reads a zoo from prediction CSVs in the layout of OODSelect's authors."""

import logging
import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import csv

from shortcut_audit.audits.oodselect.zoo import HeldOut, Zoo, model_row
from shortcut_audit.core.errors import AuditError, listing
from shortcut_audit.core.metrics import decisions
from shortcut_audit.core.text import fold
from shortcut_audit.core.workspace import progress
from shortcut_audit.data.metadata.cells import natural
from shortcut_audit.data.tables.columns import column, has_column, places
from shortcut_audit.data.tables.reading import read_metadata

PATTERNS = ("global_step_*_predictions.csv", "predictions_epoch_*.csv")
DOMAIN = r"env(\d+)_(in|out)"
log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Imported:
    zoo: Zoo
    sources: list[int]
    target: int


def import_zoo(folder: Path, target: int | None, sources: list[int] | None) -> Imported:
    """Reads the prediction CSVs under `folder` as a zoo.

    A run is a folder of files. The run's parent folder, if it lies within `folder`, is its family.
    """
    files = _files_in(folder)
    first = _read(files[0])
    environment = first["domain"].str.extract(DOMAIN)[0].astype(int).to_numpy()
    sources, target = _environments(sorted(set(environment.tolist())), sources, target)
    in_source = np.isin(environment, sources) & first["domain"].str.endswith("out").to_numpy()
    in_target, labels = environment == target, first["label"].to_numpy()
    if not in_source.any():
        raise AuditError(
            f"{files[0]} has no held-out row, such as env{sources[0]}_out, of a source."
        )
    correct, source_correct = (
        np.empty((len(files), rows.sum()), bool) for rows in (in_target, in_source)
    )
    models = []
    for row, file in enumerate(progress(files, len(files), "reading predictions")):
        y_pred = _aligned(_read(file), first, file, files[0])["answer"].to_numpy()
        correct[row], source_correct[row] = (
            (y_pred == labels)[in_target],
            (y_pred == labels)[in_source],
        )
        run = file.parent.relative_to(folder)
        metadata = {
            "model_id": file.relative_to(folder).as_posix().removesuffix(".csv"),
            "run_id": run.as_posix(),
            "family": run.parent.name or None,
        }
        models.append(metadata | model_row(source_correct[row], y_pred[in_target]))
    held_out = HeldOut(source_correct, _samples(first[in_source]))
    zoo = Zoo(correct, pd.DataFrame(models), _samples(first[in_target]), source=held_out)
    return Imported(zoo, sources, target)


def _samples(rows: pd.DataFrame) -> pd.DataFrame:
    rows = rows.reset_index(drop=True)
    ids = rows.get("sample_id", pd.Series([f"sample_{n}" for n in rows.index]))
    return rows[["label"]].assign(
        sample_id=ids, path=rows.get("path", ids), class_name=rows["label"].astype("str")
    )


def _files_in(folder: Path) -> list[Path]:
    matches = [path for pattern in PATTERNS for path in folder.rglob(pattern)]
    # An editor's backup folder would count as a run.
    files = [p for p in matches if not any(n.startswith(".") for n in p.relative_to(folder).parts)]
    if not files:
        raise AuditError(
            f"{folder} holds neither a zoo (correct.npy) nor a folder for each run with files "
            f"named {' or '.join(PATTERNS)}."
        )
    return sorted(files, key=lambda path: natural(path.as_posix()))


def _environments(
    present: list[int], sources: list[int] | None, target: int | None
) -> tuple[list[int], int]:
    if target is None:
        target = max(set(present) - set(sources or []), default=present[-1])
        log.warning(
            "The files do not say which environment was held out: env%s is taken as the target. "
            "If it was another, pass --target-env.",
            target,
        )
    sources = sorted(set(sources or set(present) - {target}))
    if not sources or target in sources or not {*sources, target} <= set(present):
        raise AuditError(
            f"The predictions have the environments {listing(present, quote=False)}. One must be "
            f"the target, and others the source, but they are {target} and {sources}."
        )
    return sources, target


def _aligned(
    table: pd.DataFrame, first: pd.DataFrame, file: Path, first_file: Path
) -> pd.DataFrame:
    """Orders the rows as in `first`, by id.

    Without ids, only the domains and labels can reveal that the order differs.
    """
    if len(table) != len(first):
        raise AuditError(
            f"{file} has {len(table):,} rows, and {first_file} has {len(first):,}. Write both "
            "files again from the same data, or remove the faulty file."
        )
    if "sample_id" in table and "sample_id" in first:
        if absent := sorted(set(first["sample_id"]) - set(table["sample_id"])):
            raise AuditError(
                f"{file} lacks the samples {listing(absent, 3)} of {first_file}. Write both files "
                "again from the same data, or remove the faulty file."
            )
        table = table.set_index("sample_id").reindex(first["sample_id"]).reset_index()
    if differing := (
        (table["domain"] != first["domain"]) | (table["label"] != first["label"])
    ).sum():
        raise AuditError(
            f"{file} and {first_file} differ in the domain or label of {differing:,} rows, so they "
            "do not list the same samples in the same order. Write them unshuffled, or give each "
            "row a sample_id."
        )
    return table


def _read(file: Path) -> pd.DataFrame:
    """Returns the columns `domain, label, answer`, and `sample_id` and `path` if present."""
    try:
        options = csv.ConvertOptions(column_types=dict.fromkeys(["sample_id", "path"], pa.string()))
        return _parsed(csv.read_csv(file, convert_options=options).to_pandas(), strict=True)
    except (AuditError, ValueError, TypeError, AttributeError, OSError):
        pass
    # This reader is ten times slower, but it reads what a spreadsheet saved, and names faulty rows.
    table = read_metadata(file, ["domain", "label", "p_0"])
    try:
        return _parsed(table, strict=False)
    except AuditError as error:
        raise AuditError(f"{file}: {error}") from error


def _parsed(table: pd.DataFrame, strict: bool) -> pd.DataFrame:
    if table.empty:
        raise AuditError("it has no rows. Write it again, or remove it.")
    count = sum(bool(re.fullmatch(r"p_\d+", name)) for name in set(map(fold, table.columns)))
    names = ["label", *(f"p_{number}" for number in range(max(count, 2)))]
    label, *scores = (_numbers(column(table, name), strict) for name in names)
    domain = column(table, "domain").str.lower()
    faults = {
        "a domain is env<number>_in or env<number>_out": domain[~domain.str.fullmatch(DOMAIN)],
        f"a label is a whole number below {count}": label[~label.isin(range(count))],
    }
    parsed = pd.DataFrame({"domain": domain, "answer": decisions(np.column_stack(scores))})
    if has_column(table, "path"):
        parsed["path"] = column(table, "path")
    if has_column(table, "sample_id"):
        parsed["sample_id"] = ids = column(table, "sample_id").str.strip()
        faults["each row needs an id of its own"] = ids[ids.duplicated() | (ids == "")]
    for rule, cells in faults.items():
        if len(cells):
            raise AuditError(f"{places(cells)}: {rule}.")
    return parsed.assign(label=label.astype(int)).reset_index(drop=True)


def _numbers(cells: pd.Series, strict: bool) -> pd.Series:
    # No probability has a thousands separator, so a comma is a decimal one.
    text = cells if strict else cells.str.replace(",", ".")
    values = pd.to_numeric(text, errors="coerce").astype(float)
    if len(faulty := cells[~np.isfinite(values)]):
        raise AuditError(
            f"{places(faulty)}: this is not a number. If the model's training diverged, remove the "
            "file."
        )
    return values
