"""Reads and writes selections as CSV files in the layout of OODSelect's authors."""

import logging
from pathlib import Path

import numpy as np
import pandas as pd

from shortcut_audit.audits.oodselect.objective import Members
from shortcut_audit.core.errors import AuditError, listing
from shortcut_audit.core.files import atomic
from shortcut_audit.core.predictions import SOURCE, TARGET
from shortcut_audit.data.matching import positions_of
from shortcut_audit.data.tables.columns import column, has_column, keys_of
from shortcut_audit.data.tables.reading import read_metadata

# A file of which less than this share is found was selected for other data.
LEAST_MATCHED = 0.5
# A few labels may have been corrected since the file was written.
LEAST_AGREEING = 0.95

log = logging.getLogger(__name__)


def write_selections(
    subsets: pd.DataFrame,
    samples: pd.DataFrame,
    dataset: str,
    folder: Path,
    environments: tuple[list[int], int] = ([SOURCE], TARGET),
) -> None:
    sources, target = "-".join(map(str, environments[0])), environments[1]
    folder.mkdir(parents=True, exist_ok=True)
    known, start = samples.set_index("sample_id"), f"selected_files_{dataset}_{sources}_{target}_"
    others = {path.name for path in folder.iterdir() if path.name.startswith(start)}
    if others := others - {f"{start}{size}.csv" for size in subsets["size"].unique()}:
        log.warning("%s in %s come from an earlier search.", listing(sorted(others), 3), folder)
    for size, subset in subsets.groupby("size"):
        rows = known.loc[subset["sample_id"]].reset_index()
        labels = rows["label"]
        table = pd.DataFrame({"rank": subset["rank"].array}).assign(
            file_path=escape_formulas(rows["path"]),
            label=labels if labels.dtype.kind in "iuf" else escape_formulas(labels, "'"),
            selection_score=subset["score"].array,
            dataset=dataset,
            train_idxs=sources,
            test_idx=target,
            num_ood_samples=size,
        )
        with atomic(folder / f"{start}{size}.csv") as scratch:
            table.to_csv(scratch, index=False)


def read_selection(file: Path, samples: pd.DataFrame, target: int | None = None) -> Members:
    """Marks the `samples` that the file lists. Its paths may come from another machine.

    With a `target`, `samples` holds only that environment. Another environment may have the same
    file names or row numbers, so those alone are not enough for a match.
    """
    if not file.is_file():
        raise AuditError(f"The selection {file} does not exist.")
    table = read_metadata(file, ["file_path"])
    if not has_column(table, "file_path") or (column(table, "file_path") == "").all():
        raise AuditError(f"{file} is no selection: it has no column 'file_path', or an empty one.")
    table = table[column(table, "file_path") != ""]
    paths = column(table, "file_path")
    if target is not None and _counts_rows(paths) and has_column(table, "test_idx"):
        _require_target(column(table, "test_idx"), target, file)
    positions = positions_of(paths, samples["path"], target is None)
    matched = positions >= 0
    if matched.mean() < LEAST_MATCHED:
        hint = "Is it a selection for another dataset or domain?"
        if _counts_rows(paths):
            hint = "The file counts its own zoo's rows, and fits only that zoo's prediction files."
        elif _counts_rows(samples["path"]):
            hint = "The prediction files do not name their samples: give them a column 'path'."
        elif target is not None:
            hint += " If the files only moved, cut its paths down to their names."
        raise AuditError(
            f"Only {matched.sum():,} of the {len(paths):,} paths in {file} are among the samples. "
            f"The file has {listing(paths[~matched], 2)}, and the samples have "
            f"{listing(samples['path'], 2)}. " + hint
        )
    if not matched.all():
        log.warning("%s: %s are not among the samples.", file.name, listing(paths[~matched], 3))
    if has_column(table, "label"):
        labels = column(table, "label")[matched]
        _require_same_classes(labels, samples.iloc[positions[matched]], file)
    return np.isin(np.arange(len(samples)), positions)


def subsets_in_pool(
    files: list[Path], samples: pd.DataFrame, pool: pd.DataFrame
) -> dict[str, Members]:
    """Reads the selection files that lie mostly in `pool`, and cuts each down to the pool."""
    subsets = {}
    for file in files:
        listed = samples.loc[read_selection(file, samples), "sample_id"]
        members = pool["sample_id"].isin(listed).to_numpy()
        if members.sum() >= LEAST_MATCHED * len(listed):
            subsets[file.stem] = members
    return subsets


def escape_formulas(cells: pd.Series, prefix: str = "./") -> pd.Series:
    """Prefixes what a spreadsheet would run as a formula. './=x.png' is the file '=x.png'."""
    cells = cells.astype("str")
    return cells.mask(cells.str.match(r"[=+\-@\s]"), prefix + cells)


def _counts_rows(paths: pd.Series) -> bool:
    return paths.astype("str").str.fullmatch(r"sample_\d+").all()


def _require_target(named: pd.Series, target: int, file: Path) -> None:
    if len(other := named[pd.to_numeric(named, errors="coerce").fillna(target) != target]):
        raise AuditError(
            f"{file} counts the rows of environment {other.iloc[0]}, and the target is {target}. "
            "Change --target-env, or name another selection."
        )


def _require_same_classes(labels: pd.Series, samples: pd.DataFrame, file: Path) -> None:
    """The file may number the classes differently, but each must match one class of `samples`."""
    pairs = pd.crosstab(keys_of(labels).replace("", None).array, samples["label"].array).to_numpy()
    if pairs.size and pairs.max(axis=1).sum() < LEAST_AGREEING * pairs.sum():
        raise AuditError(
            f"The labels in {file} do not go with the samples' labels, so the file seems to be a "
            "selection for other data or another task. To use it anyway, remove its column 'label'."
        )
