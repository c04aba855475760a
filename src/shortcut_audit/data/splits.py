"""One stratified split of the groups into train, val and test."""

from collections import defaultdict
from typing import Any

import pandas as pd

from shortcut_audit.core.errors import AuditError, listing
from shortcut_audit.core.seeds import seed_for
from shortcut_audit.data.config.dataset import (
    RESERVED_COLUMNS,
    SAMPLE_COLUMNS,
    TASK,
    TEXT,
    UNIT,
    Split,
)

SPLITS = ("train", "val", "test")
# Until the split is made, a row's `split` lists the splits that the row may go to.
ANY_SPLIT = " ".join(SPLITS)
MAX_STRATUM_VALUES = 10
# A larger cluster of duplicates would unbalance the splits, so it is not kept together.
MAX_TIED_SHARE = 0.05
ALWAYS_TIED = 8


def attribute_names(samples: pd.DataFrame) -> list[str]:
    return [
        name
        for name in samples
        if name not in RESERVED_COLUMNS and not name.startswith(("_", TASK, UNIT))
    ]


def with_splits(
    rows: pd.DataFrame, shares: Split, seed: int, duplicates: pd.DataFrame | None = None
) -> pd.DataFrame:
    """Returns the samples table.

    Rows without a supplied split are split so that groups and duplicates stay whole.
    """
    rows = rows.assign(split="test") if shares.all_test else rows
    attributes = attribute_names(rows)
    strata = [name for name in attributes if rows[name].nunique() <= MAX_STRATUM_VALUES]
    units = rows["group_id"] if duplicates is None else tied_groups(rows, duplicates)
    # Without a named group, copies of one image are one case in the bootstrap too.
    samples = rows.assign(
        group_id=rows["group_id"].mask(rows["group_id"] == rows["sample_id"], units)
    )
    for choices, part in rows.assign(group_id=units).groupby("split"):
        wanted = {split: getattr(shares, split) for split in choices.split()}
        if len(wanted) > 1:
            split_of = _assign_groups(part, strata, wanted, seed)
            samples.loc[part.index, "split"] = part["group_id"].map(split_of)
    _require_classes(samples, ("test",) if shares.all_test else SPLITS)
    texts = [TEXT] if TEXT in samples else []
    prefixed = [name for name in samples if name.startswith((TASK, UNIT))]
    return samples[[*SAMPLE_COLUMNS, *texts, *prefixed, *attributes]].reset_index(drop=True)


def tied_groups(rows: pd.DataFrame, duplicates: pd.DataFrame) -> pd.Series:
    """Merges groups that share an image, up to a size limit: blank tiles could tie all together.

    Exact copies of one image add nothing to a group's size.
    """
    if duplicates.empty:
        return rows["group_id"]
    group_of, leader = rows.set_index("sample_id")["group_id"], dict[Any, Any]()
    is_copy = rows["sample_id"].isin(duplicates.loc[duplicates["kind"] == "exact", "other_id"])
    sizes = (~is_copy).groupby(rows["group_id"]).sum().to_dict()
    largest = max(MAX_TIED_SHARE * len(rows), ALWAYS_TIED)

    def leader_of(group: Any) -> Any:
        while group in leader:
            leader[group] = leader.get(leader[group], leader[group])
            group = leader[group]
        return group

    ends = group_of[duplicates["sample_id"]], group_of[duplicates["other_id"]]
    for pair in zip(*ends, strict=True):
        first, second = sorted(map(leader_of, pair))
        size = sizes[first] + sizes[second]
        if first != second and (size <= largest or not (sizes[first] and sizes[second])):
            leader[second], sizes[first] = first, size
    return rows["group_id"].map(leader_of)


def _assign_groups(
    rows: pd.DataFrame, strata: list[str], share: dict[str, float], seed: int
) -> dict[str, str]:
    """Give each group to the split that is furthest behind in the strata that the group holds.

    A stratum is a class, or a class within one value of an attribute. Each step lowers the
    chi-squared distance from the wanted shares as far as it can. Large groups go first, so that
    the small ones can even out what they leave.
    """
    contents: dict[str, list[tuple[int, int]]] = defaultdict(list)
    weights: list[float] = []
    for columns in (["label"], *(["label", name] for name in sorted(strata))):
        cells = rows.groupby(columns, dropna=False).ngroup() + len(weights)
        weights += (1 / cells.value_counts().sort_index()).tolist()
        for (group, cell), size in cells.groupby([rows["group_id"], cells]).size().items():
            contents[group].append((cell, size))

    sizes = rows["group_id"].value_counts().to_dict()
    assigned = {split: [0] * len(weights) for split in share}
    split_of = {}
    for group in sorted(sizes, key=lambda g: (-sizes[g].bit_length(), seed_for(seed, "split", g))):
        fullness = {
            split: sum(weights[c] * n * (assigned[split][c] + n / 2) for c, n in contents[group])
            / share[split]
            for split in share
        }
        split_of[group] = min(fullness, key=fullness.__getitem__)
        for cell, size in contents[group]:
            assigned[split_of[group]][cell] += size
    return split_of


def _require_classes(samples: pd.DataFrame, splits: tuple[str, ...]) -> None:
    labels = samples["label"].dropna()
    if labels.nunique() < 2 or labels.nunique() <= labels.max():
        raise AuditError(
            "A class has no readable image. The classes that have one are "
            f"{listing(samples['class_name'].dropna().unique())}. See excluded.parquet."
        )
    if empty := [split for split in splits if not (samples["split"] == split).any()]:
        raise AuditError(
            f"{samples['group_id'].nunique()} groups are too few to fill the split "
            f"{listing(empty)}. Check dataset.columns.group, and any dataset.columns.split. "
            "Rows with a blank split are left out, unless you write `split_map: {'': train}`."
        )
