"""Validation and test images that an earlier split gives away."""

import re

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from shortcut_audit.core.text import value_key
from shortcut_audit.data.splits import SPLITS
from shortcut_audit.data.tables.columns import each_value

KINDS = {"group": "their group", "exact": "an exact duplicate", "near": "a near duplicate"}


def find_leaks(samples: pd.DataFrame, duplicates: pd.DataFrame) -> pd.DataFrame:
    """`sample_id, kind, split, other_split`: the first split that holds its group, or a copy."""
    order = samples["split"].map(SPLITS.index)
    clusters = {
        "group": samples["group_id"],
        "exact": copies(samples, duplicates[duplicates["kind"] == "exact"]),
        "near": copies(samples, duplicates),
    }
    first = {kind: order.groupby(cluster).transform("min") for kind, cluster in clusters.items()}
    bounds = {"group": order, "exact": order, "near": first["exact"]}
    leaks = [
        samples.assign(kind=kind, other_split=first[kind].map(SPLITS.__getitem__)).loc[
            first[kind] < bounds[kind], ["sample_id", "kind", "split", "other_split"]
        ]
        for kind in KINDS
    ]
    return pd.concat(leaks, ignore_index=True)


def copies(samples: pd.DataFrame, pairs: pd.DataFrame) -> NDArray[np.intp]:
    """A number for each sample, shared by all that a chain of pairs connects."""
    ids = pd.Index(samples["sample_id"])
    ends = ids.get_indexer(pairs["sample_id"]), ids.get_indexer(pairs["other_id"])
    graph = coo_array((np.ones(len(pairs)), ends), shape=(len(ids), len(ids)))
    return connected_components(graph, directed=False)[1]


def leak_warning(samples: pd.DataFrame, leaks: pd.DataFrame) -> str | None:
    if leaks.empty:
        return None
    sizes = samples["split"].value_counts()
    facts = [
        f"{len(rows):,} of {sizes[split]:,} {split} images have {KINDS[kind]} in an earlier split"
        for (kind, split), rows in leaks.groupby(["kind", "split"], sort=False)
    ]
    return (
        f"The split leaks, so scores may be too high: {'; '.join(facts)}. A run lists them in "
        "checks/leaks.parquet. Remove the copies, or use the pipeline's split, not a supplied one."
    )


def among(ids: pd.Series, others: pd.Series) -> NDArray[np.bool_]:
    """Which identifiers are among the others, also after a spreadsheet dropped leading zeros."""
    own, known = (
        each_value(one, lambda text: re.sub(r"^0+(?=.)", "", value_key(text)))
        for one in (ids, others)
    )
    return (own.isin(known) & (own != "")).to_numpy(bool)
