"""One stratified split of the groups into train, val and test."""

import numpy as np
import pandas as pd

from shortcut_audit.core.errors import AuditError, listing
from shortcut_audit.core.seeds import seed_for
from shortcut_audit.study.dataset import SAMPLE_COLUMNS, Split

SPLITS = ("train", "val", "test")
MAX_STRATUM_VALUES = 10


def attribute_names(samples: pd.DataFrame) -> list[str]:
    return [name for name in samples.columns if name not in (*SAMPLE_COLUMNS, "reason")]


def with_splits(rows: pd.DataFrame, shares: Split, seed: int) -> pd.DataFrame:
    """The samples table: `rows` with a `split` that keeps each group whole."""
    attributes = attribute_names(rows)
    strata = [name for name in attributes if rows[name].nunique() <= MAX_STRATUM_VALUES]
    samples = rows.assign(split=rows["group_id"].map(_deal(rows, strata, shares, seed)))
    _require_classes(samples)
    return samples[[*SAMPLE_COLUMNS, *attributes]].reset_index(drop=True)


def _deal(rows: pd.DataFrame, strata: list[str], shares: Split, seed: int) -> dict[str, str]:
    """Line the groups up by stratum, and give each to the split that is furthest behind.

    Every run of similar groups is then divided in proportion, however small the strata are.
    Large groups go first, so that the small ones can even out what they leave.
    """
    labels = rows["label"].fillna(-1).astype(int)
    sizes = rows.groupby(["group_id", labels]).size()
    contents: dict[str, list[tuple[int, int]]] = {}
    for (group, label), size in sizes.items():
        contents.setdefault(group, []).append((label, size))

    order = rows.sort_values("sample_id").groupby("group_id")[["label", *strata]].first()
    order[" size"] = -np.log2(sizes.groupby("group_id").sum()).astype(int)
    order[" lot"] = [seed_for(seed, "split", group) for group in order.index]
    order = order.sort_values([" size", "label", *sorted(strata), " lot"])

    share = shares.model_dump()
    dealt = {split: dict.fromkeys(labels.unique().tolist(), 0) for split in SPLITS}
    split_of = {}
    for group in order.index.tolist():
        content = contents[group]
        fullness = {
            split: sum(size * (dealt[split][label] + size / 2) for label, size in content)
            / share[split]
            for split in SPLITS
        }
        split_of[group] = min(fullness, key=fullness.__getitem__)
        for label, size in content:
            dealt[split_of[group]][label] += size
    return split_of


def _require_classes(samples: pd.DataFrame) -> None:
    labels = samples["label"].dropna()
    if labels.nunique() < 2 or labels.nunique() <= labels.max():
        raise AuditError(
            "A class has no readable image. Classes that have: "
            f"{listing(samples['class_name'].dropna().unique())}. See excluded.parquet."
        )
    if empty := [split for split in SPLITS if not (samples["split"] == split).any()]:
        raise AuditError(
            f"{samples['group_id'].nunique()} groups are too few to fill the split "
            f"{listing(empty)}. Check that dataset.columns.group names patients or lesions."
        )
