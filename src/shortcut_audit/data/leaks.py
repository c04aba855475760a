"""Finds the samples whose group, or a copy of which, a model was trained on."""

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from shortcut_audit.core.errors import AuditError
from shortcut_audit.data.config.columns import TrainedOn
from shortcut_audit.data.config.dataset import DOMAIN, Source
from shortcut_audit.data.formats import FORMATS
from shortcut_audit.data.matching import positions_of
from shortcut_audit.data.metadata.attributes import group_ids, group_key
from shortcut_audit.data.metadata.paths import FIELD
from shortcut_audit.data.splits import SPLITS
from shortcut_audit.data.tables.columns import column, each_value
from shortcut_audit.data.tables.reading import read_metadata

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


def among(ids: pd.Series, others: pd.Series) -> NDArray[np.bool_]:
    """Which identifiers are among the others, however either table spells them."""
    keys, other_keys = (each_value(identifiers, group_key) for identifiers in (ids, others))
    return (keys.isin(other_keys) & (keys != "")).to_numpy(bool)


def leaked(samples: pd.DataFrame, duplicates: pd.DataFrame, seen: ArrayLike) -> pd.Series:
    """Which samples a model has `seen`, or share their group or their image with such a sample."""
    is_leaked = pd.Series(seen, samples.index).groupby(samples["group_id"]).transform("any")
    return is_leaked.groupby(copies(samples, duplicates)).transform("any")


def seen_in_training(samples: pd.DataFrame, source: Source, training: TrainedOn) -> pd.Series:
    """Matches samples to the training table by group, or by image if the dataset has no groups."""
    first = source.whole_parts[0] if source.parts else source
    origin, file = FORMATS[first.format].complete(first), training.table.expanduser()
    names = [training.column, origin.columns.group, *FIELD.findall(origin.path_template or "")]
    if not (origin.columns.group or origin.path_template):
        raise AuditError("Leakage is found by patient. With `trained_on`, set columns.group too.")
    name = next(filter(None, names))
    table = read_metadata(file, [name])
    try:
        listed = column(table, name)
    except AuditError as error:
        raise AuditError(f"{file}: {error} Name the right one as trained_on.column.") from error
    if not (listed != "").any():
        raise AuditError(f"{file}: the column {name!r} is empty. List the training data in it.")
    if not origin.columns.group:
        positions = positions_of(listed, samples["path"], names_suffice=True)
        return pd.Series(np.isin(np.arange(len(samples)), positions), samples.index)
    groups = samples["group_id"]
    if source.parts:
        prefixes = (samples[DOMAIN] + "/").tolist()
        groups = pd.Series(map(str.removeprefix, groups, prefixes), samples.index, "str")
    return pd.Series(among(groups, group_ids(listed)), samples.index)
