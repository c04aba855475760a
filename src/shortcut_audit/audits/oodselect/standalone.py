"""OODSelect without a study, on a zoo's folder or on prediction CSVs in the authors' layout."""

import logging
import re
from collections.abc import Sequence
from itertools import starmap
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import csv

from shortcut_audit.audits.oodselect.checks import selection_finding
from shortcut_audit.audits.oodselect.config import SearchSettings
from shortcut_audit.audits.oodselect.results import (
    ALL,
    Selection,
    correlations,
    file_subset_findings,
    refusal,
)
from shortcut_audit.audits.oodselect.selection import select
from shortcut_audit.audits.oodselect.selection_files import read_selection, write_selections
from shortcut_audit.audits.oodselect.zoo import REQUIRED_FILES, Zoo, with_defaults
from shortcut_audit.core.errors import AuditError, listing
from shortcut_audit.core.metrics import Integers, decisions
from shortcut_audit.core.predictions import SOURCE, TARGET
from shortcut_audit.core.summaries import Row
from shortcut_audit.core.text import fold
from shortcut_audit.core.wording import where
from shortcut_audit.core.workspace import progress
from shortcut_audit.data.metadata.cells import natural
from shortcut_audit.data.tables.columns import column, errors_about, has_column, places
from shortcut_audit.data.tables.reading import read_metadata

# The authors name a checkpoint's file by its step or by its epoch.
PATTERNS = ("global_step_*_predictions.csv", "predictions_epoch_*.csv")
# A domain is an environment's number, with `in` for its training rows and `out` for the others.
DOMAIN = r"env(\d+)_(in|out)"

log = logging.getLogger(__name__)


class ImportedZoo(NamedTuple):
    zoo: Zoo
    sources: list[int]
    target: int


def select_in(
    folder: Path,
    out: Path,
    search: SearchSettings,
    seed: int = 0,
    name: str | None = None,
    subsets: Sequence[Path] = (),
    target: int | None = None,
    sources: list[int] | None = None,
) -> Selection:
    """Searches the zoo in `folder`, and writes the tables and the selections into `out`."""
    if not folder.is_dir():
        raise AuditError(f"{folder} is not a folder. Name a zoo, or a folder of prediction CSVs.")
    if len({file.stem for file in subsets}) < len(subsets):
        raise AuditError("The files after --subset need different names.")
    try:
        out.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise AuditError(
            f"Cannot make the folder {out}: {error.strerror}. Change --out."
        ) from error
    if any((folder / file).exists() for file in REQUIRED_FILES[:2]):
        sources, target = sources or [SOURCE], TARGET if target is None else target
        if target in sources:
            raise AuditError(
                f"The environment {target} is both source and target. For a zoo, --source-envs "
                "and --target-env only name the selections: give both, or neither."
            )
        zoo = Zoo.load(folder)
    else:
        zoo, sources, target = import_zoo(folder, target, sources)
    file_subsets = {file.stem: read_selection(file, zoo.samples, target) for file in subsets}
    selection = select(zoo, search, seed, file_subsets)
    if message := refusal(selection.summary):
        raise AuditError(message)
    selection.save(out)
    dataset = re.sub(r"[^\w.-]+", "-", name or folder.resolve().name).strip("-.") or "zoo"
    write_selections(selection.subsets, zoo.samples, dataset, out, (sources, target))
    return selection


def selection_text(selection: Selection) -> str:
    table = correlations(selection.summary)
    cells = pd.DataFrame(table.rows, columns=table.header).to_string(index=False)
    splits = starmap(_split_text, where(selection.accuracies, method=ALL).groupby("split"))
    finding = selection_finding(selection, "samples").reason
    files = file_subset_findings(selection.summary)
    return "\n".join([cells, table.caption, *splits, "", finding, *files])


def _split_text(name: str, models: pd.DataFrame) -> str:
    families = sorted(models["family"].dropna().unique()) if "family" in models else []
    kinds = f", of the families {listing(families, 6)}" if families else ""
    return f"The part '{name}' has {models['run_id'].nunique():,} runs{kinds}."


def import_zoo(folder: Path, target: int | None, sources: list[int] | None) -> ImportedZoo:
    """Reads the prediction CSVs under `folder` as a zoo.

    A run is a folder of files. The run's parent folder, if it lies within `folder`, is its family.
    """
    files = _files_in(folder)
    first = _read(files[0])
    environment = first["domain"].str.extract(DOMAIN)[0].astype(int).to_numpy()
    sources, target = _environments(sorted(set(environment.tolist())), sources, target)
    in_source = np.isin(environment, sources) & first["domain"].str.endswith("out").to_numpy()
    in_target = environment == target
    if not in_source.any():
        raise AuditError(
            f"{files[0]} has no held-out row, such as env{sources[0]}_out, of a source."
        )

    def model_in(file: Path) -> tuple[Row, Integers, Integers]:
        y_pred = _aligned(_read(file), first, file, files[0])["y_pred"].to_numpy()
        path = file.relative_to(folder)
        metadata = {
            "model_id": path.as_posix().removesuffix(".csv"),
            "run_id": path.parent.as_posix(),
            "family": path.parent.parent.name or None,
        }
        return metadata, y_pred[in_source], y_pred[in_target]

    models = map(model_in, progress(files, len(files), "reading predictions"))
    samples = first.drop(columns=["domain", "y_pred"])
    source, pool = with_defaults(samples[in_source]), with_defaults(samples[in_target])
    return ImportedZoo(Zoo.from_predictions(models, source, pool), sources, target)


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
    differs = (table["domain"] != first["domain"]) | (table["label"] != first["label"])
    if differing := differs.sum():
        raise AuditError(
            f"{file} and {first_file} differ in the domain or label of {differing:,} rows, so they "
            "do not list the same samples in the same order. Write them unshuffled, or give each "
            "row a sample_id."
        )
    return table


def _read(file: Path) -> pd.DataFrame:
    """Returns the columns `domain, label, y_pred`, and `sample_id` and `path` if present."""
    try:
        options = csv.ConvertOptions(column_types=dict.fromkeys(["sample_id", "path"], pa.string()))
        return _parsed(csv.read_csv(file, convert_options=options).to_pandas(), strict=True)
    except (AuditError, ValueError, TypeError, AttributeError, OSError):
        pass
    # This reader is ten times slower, but it reads what a spreadsheet saved, and names faulty rows.
    table = read_metadata(file, ["domain", "label", "p_0"])
    with errors_about(file):
        return _parsed(table, strict=False)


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
    parsed = pd.DataFrame({"domain": domain, "y_pred": decisions(np.column_stack(scores))})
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
