"""Selections as CSV files in the layout of OODSelect's authors."""

import logging
from collections import defaultdict
from pathlib import Path

import numpy as np
import pandas as pd

from shortcut_audit.audits.oodselect.objective import Members
from shortcut_audit.core.errors import AuditError, listing
from shortcut_audit.core.files import atomic
from shortcut_audit.core.predictions import SOURCE, TARGET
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
    known = samples.set_index("sample_id")
    for size, subset in subsets.groupby("size"):
        own = known.loc[subset["sample_id"]].reset_index()
        table = pd.DataFrame({"rank": subset["rank"].array}).assign(
            # A spreadsheet would run '=x.png' as a formula; './=x.png' is the same file.
            file_path=_inert(own["path"], "./"),
            label=own["label"] if own["label"].dtype.kind in "iuf" else _inert(own["label"], "'"),
            selection_score=subset["score"].array,
            dataset=dataset,
            train_idxs=sources,
            test_idx=target,
            num_ood_samples=size,
        )
        with atomic(folder / f"selected_files_{dataset}_{sources}_{target}_{size}.csv") as scratch:
            table.to_csv(scratch, index=False)


def read_selection(file: Path, samples: pd.DataFrame) -> Members:
    """Which of `samples` the file lists. Its paths may be those of another machine."""
    table = read_metadata(file, ["file_path"])
    if not has_column(table, "file_path"):
        raise AuditError(f"{file} is no selection: it has no column 'file_path'.")
    table = table[column(table, "file_path") != ""]
    paths = column(table, "file_path")
    positions = _positions(paths, samples["path"], file)
    found = positions >= 0
    if not found.any() or found.mean() < LEAST_FOUND:
        cure = "Is it a selection for another dataset?"
        if paths.str.fullmatch(r"sample_\d+").all():
            cure = "It counts the rows of its own zoo, and fits only that zoo's prediction files."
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


def _inert(cells: pd.Series, prefix: str) -> pd.Series:
    cells = cells.astype("str")
    return cells.mask(cells.str.match(r"[=+\-@\s]"), prefix + cells)


def _positions(paths: pd.Series, known: pd.Series, file: Path) -> np.ndarray:
    """Where one path ends in the other, or else where only one sample has that file name."""
    whole, endings = {}, defaultdict(list)
    for position, path in enumerate(known):
        own = _endings(path)
        whole[own[0]] = position
        for ending in own:
            endings[ending].append(position)
    positions, by_name = [], 0
    for own in map(_endings, paths):
        found = [whole[ending] for ending in own if ending in whole][:1] or endings.get(own[0], [])
        if not found and len(found := endings.get(own[-1], [])) == 1:
            by_name += 1
        positions.append(found[0] if len(found) == 1 else -1)
    if by_name:
        log.warning("%s: %s paths lie in other folders, and match by name.", file.name, by_name)
    return np.array(positions, dtype=np.intp)


def _endings(path: str) -> list[str]:
    """The longest first."""
    parts = [part for part in path.replace("\\", "/").split("/") if part not in ("", ".")] or [""]
    return ["/".join(parts[start:]) for start in range(len(parts))]


def _require_same_classes(labels: pd.Series, samples: pd.DataFrame, file: Path) -> None:
    """The classes may be numbered in another order, but each of theirs must be one of ours."""
    pairs = pd.crosstab(keys_of(labels).replace("", None).array, samples["label"].array).to_numpy()
    if pairs.size and pairs.max(axis=1).sum() < LEAST_AGREEING * pairs.sum():
        raise AuditError(
            f"The labels in {file} do not go with those of the samples, so it seems to be a "
            "selection for other data or another task. To use it anyway, remove its column 'label'."
        )
