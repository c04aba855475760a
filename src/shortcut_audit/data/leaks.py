"""Finds validation and test images whose group, or a copy of which, is in an earlier split."""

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
    """Returns `sample_id, kind, split, other_split` for each leak.

    `other_split` is the first split that holds the sample's group, or a copy of its image.
    """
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
    """Numbers the samples, so that all samples connected by a chain of pairs share a number."""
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
    keys, other_keys = (
        each_value(identifiers, lambda text: re.sub(r"^0+(?=.)", "", value_key(text)))
        for identifiers in (ids, others)
    )
    return (keys.isin(other_keys) & (keys != "")).to_numpy(bool)
