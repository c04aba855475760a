"""Selections as CSV files in the layout of OODSelect's authors."""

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

LEAST_FOUND, LEAST_AGREEING = 0.5, 0.95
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
        own = known.loc[subset["sample_id"]].reset_index()
        table = pd.DataFrame({"rank": subset["rank"].array}).assign(
            file_path=inert(own["path"]),
            label=own["label"] if own["label"].dtype.kind in "iuf" else inert(own["label"], "'"),
            selection_score=subset["score"].array,
            dataset=dataset,
            train_idxs=sources,
            test_idx=target,
            num_ood_samples=size,
        )
        with atomic(folder / f"{start}{size}.csv") as scratch:
            table.to_csv(scratch, index=False)


def read_selection(file: Path, samples: pd.DataFrame, target: int | None = None) -> Members:
    """Which of `samples` the file lists. Its paths may be those of another machine.

    With a `target`, the samples are that environment's alone. Another's may have the same file
    names or row numbers, so these are not enough.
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
    positions = positions_of(paths, samples["path"], file, target is None)
    found = positions >= 0
    if found.mean() < LEAST_FOUND:
        cure = "Is it a selection for another dataset or domain?"
        if _counts_rows(paths):
            cure = "It counts the rows of its own zoo, and fits only that zoo's prediction files."
        elif _counts_rows(samples["path"]):
            cure = "The prediction files do not name their samples: give them a column 'path'."
        elif target is not None:
            cure += " If the files only moved, cut its paths down to their names."
        raise AuditError(
            f"Only {found.sum():,} of the {len(paths):,} paths in {file} are among the samples. "
            f"It has {listing(paths[~found], 2)}, and they have {listing(samples['path'], 2)}. "
            + cure
        )
    if not found.all():
        log.warning("%s: %s are not among the samples.", file.name, listing(paths[~found], 3))
    if has_column(table, "label"):
        _require_same_classes(column(table, "label")[found], samples.iloc[positions[found]], file)
    return np.isin(np.arange(len(samples)), positions)


def subsets_in_pool(
    files: list[Path], samples: pd.DataFrame, pool: pd.DataFrame
) -> dict[str, Members]:
    """Those of a study's selection files that are mostly of this target, cut down to its pool."""
    subsets = {}
    for file in files:
        listed = samples.loc[read_selection(file, samples), "sample_id"]
        if (members := pool["sample_id"].isin(listed).to_numpy()).sum() >= LEAST_FOUND * len(
            listed
        ):
            subsets[file.stem] = members
    return subsets


def inert(cells: pd.Series, prefix: str = "./") -> pd.Series:
    """A spreadsheet would run '=x.png' as a formula; './=x.png' is the same file."""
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
    """The classes may be numbered in another order, but each of theirs must be one of ours."""
    pairs = pd.crosstab(keys_of(labels).replace("", None).array, samples["label"].array).to_numpy()
    if pairs.size and pairs.max(axis=1).sum() < LEAST_AGREEING * pairs.sum():
        raise AuditError(
            f"The labels in {file} do not go with those of the samples, so it seems to be a "
            "selection for other data or another task. To use it anyway, remove its column 'label'."
        )
