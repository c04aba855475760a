"""Reads one table of a study's stream, with the columns of the dataset's table."""

from itertools import chain
from pathlib import Path

import numpy as np
import pandas as pd

from shortcut_audit.audits.alignment.labels import label_numbers
from shortcut_audit.audits.monitor.scored import Scored
from shortcut_audit.core.errors import AuditError, require_none
from shortcut_audit.core.metrics import Floats, Integers
from shortcut_audit.core.tasks import Task
from shortcut_audit.data.cohort import Cohort
from shortcut_audit.data.config.dataset import Origin, Source
from shortcut_audit.data.folder import Folder
from shortcut_audit.data.formats import FORMATS
from shortcut_audit.data.frames import grouped
from shortcut_audit.data.metadata.attributes import attribute_values
from shortcut_audit.data.metadata.paths import FIELD, fill_template
from shortcut_audit.data.metadata.rows import Rows, file_paths
from shortcut_audit.data.tables.columns import column, errors_about, has_column, places
from shortcut_audit.data.tables.reading import read_metadata
from shortcut_audit.models.adapter import OutputAdapter
from shortcut_audit.models.external.tables import score_cells


def read_delivery(
    file: Path,
    time: str | None,
    source: Source,
    cohort: Cohort,
    adapter: OutputAdapter | None,
    has_images: bool,
) -> Scored:
    """Without an `adapter` for its columns of scores, the images are scored later."""
    origin = FORMATS[source.format].complete(source)
    needed = [*filter(None, [time, origin.columns.group]), *(adapter.names if adapter else [])]
    needed += FIELD.findall(origin.path_template or "") if has_images else []
    table = read_metadata(file.expanduser(), needed, source.encoding)
    with errors_about(file):
        rows = _rows(table, file, time, origin)
        if has_images:
            rows["sample_id"] = _paths(table, origin, source)
        labels = [_labels(table, origin, task, source) for task in cohort.tasks]
        inputs = {
            name: attribute_values(column(table, own.column or name), own, None)
            for name, own in source.attributes.items()
        }
        scores = _scores(table, adapter) if adapter else np.empty((len(table), 0))
    attributes = pd.DataFrame(inputs, table.index).reset_index(drop=True)
    return Scored(rows.reset_index(drop=True), scores, np.column_stack(labels), attributes)


def _rows(table: pd.DataFrame, file: Path, time: str | None, origin: Origin) -> pd.DataFrame:
    """An image is known by its path, or else by its file and its row there."""
    fields, group = FIELD.findall(origin.path_template or ""), origin.columns.group
    ids = f"{file.name}, row " + table.index.to_series().astype("str")
    if fields and all(has_column(table, name) for name in fields):
        ids = fill_template(table, str(origin.path_template))[1]
    times = column(table, time) if time else pd.Series(file.name.partition(".")[0], table.index)
    if len(blank := times[times == ""]):
        raise AuditError(f"{places(blank)}: there is no time. Write one, or drop the row.")
    patients = column(table, group) if group else pd.Series("", table.index)
    parts = [column(table, name) for name in origin.columns.unit or []]
    patients, units = grouped(patients, parts, origin.aggregate)
    columns = {"sample_id": ids, "patient": patients, "time": times, **units}
    return pd.DataFrame(columns).astype("str")


def _paths(table: pd.DataFrame, origin: Origin, source: Source) -> pd.Series:
    """Finds the files below the dataset's root, as those of its own table are found."""
    rows = Rows(table, origin, problems := list[str]())
    rows.find_views(Folder(source.root or Path(), source.encoding, source.sheet), optional=False)
    require_none(problems, "The images cannot be found:")
    return file_paths(rows.frame)


def _labels(table: pd.DataFrame, origin: Origin, task: Task, source: Source) -> Integers:
    name = origin.tasks[task.name] if task.name else origin.columns.label
    if not (name and has_column(table, name)):
        return np.full(len(table), -1)
    labels = label_numbers(column(table, name), task, source.class_of, may_be_other=True)
    return labels.reindex(table.index, fill_value=-1).to_numpy(np.intp)


def _scores(table: pd.DataFrame, adapter: OutputAdapter) -> Floats:
    output, names = adapter.settings.output, chain(adapter.names, *adapter.others)
    outputs = np.column_stack([score_cells(column(table, name), output) for name in names])
    adapter.require_as_declared(outputs)
    return adapter.probabilities(outputs)
