"""Reads the file in which the worklist's labels come back."""

from collections.abc import Mapping
from pathlib import Path

import pandas as pd

from shortcut_audit.audits.new_site.labels import LABEL, PATH, returned_labels
from shortcut_audit.core.errors import AuditError, listing
from shortcut_audit.data.samples import task_names, tasks_of
from shortcut_audit.data.tables.reading import read_metadata


def read_labels(
    file: Path | None, samples: pd.DataFrame, class_of: Mapping[str, str]
) -> dict[str | None, pd.Series]:
    """Maps each task to its labels."""
    tasks, names = tasks_of(samples, None), task_names(samples) or [LABEL]
    if not file:
        return {task.name: pd.Series(dtype=float) for task in tasks}
    table = read_metadata(file.expanduser(), [PATH, *names])
    try:
        labels = {t.name: returned_labels(table, file, samples, t, class_of) for t in tasks}
    except AuditError as error:
        raise AuditError(f"{file}: {error}") from error
    if all(own.empty for own in labels.values()):
        raise AuditError(f"{file} has no label. Write them into the column {listing(names)}.")
    return labels
