"""Finds the samples that an external model has seen, from the table of its training data."""

import numpy as np
import pandas as pd

from shortcut_audit.core.errors import AuditError
from shortcut_audit.data.config.dataset import DOMAIN, Source
from shortcut_audit.data.config.training_table import TrainedOn
from shortcut_audit.data.formats import FORMATS
from shortcut_audit.data.leaks import among
from shortcut_audit.data.matching import positions_of
from shortcut_audit.data.metadata.groups import group_ids
from shortcut_audit.data.metadata.paths import FIELD
from shortcut_audit.data.tables.columns import column
from shortcut_audit.data.tables.reading import read_metadata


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
        positions = positions_of(listed, samples["path"], file, names_suffice=True)
        return pd.Series(np.isin(np.arange(len(samples)), positions), samples.index)
    groups = samples["group_id"]
    if source.parts:
        prefixes = (samples[DOMAIN] + "/").tolist()
        groups = pd.Series(map(str.removeprefix, groups, prefixes), samples.index, "str")
    return pd.Series(among(groups, group_ids(listed)), samples.index)
