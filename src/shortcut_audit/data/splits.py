"""One stratified split of the groups into train, val and test."""

from collections import defaultdict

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

    sizes, share = rows["group_id"].value_counts().to_dict(), shares.model_dump()
    dealt = {split: [0] * len(weights) for split in SPLITS}
    split_of = {}
    for group in sorted(sizes, key=lambda g: (-sizes[g].bit_length(), seed_for(seed, "split", g))):
        fullness = {
            split: sum(weights[c] * n * (dealt[split][c] + n / 2) for c, n in contents[group])
            / share[split]
            for split in SPLITS
        }
        split_of[group] = min(fullness, key=fullness.__getitem__)
        for cell, size in contents[group]:
            dealt[split_of[group]][cell] += size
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
