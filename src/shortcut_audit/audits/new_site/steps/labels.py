"""Reads the file in which the worklist's labels come back."""

from collections.abc import Mapping
from pathlib import Path

import pandas as pd

from shortcut_audit.core.errors import AuditError, listing
from shortcut_audit.core.tables import FORMULA_GUARD
from shortcut_audit.core.tasks import Task
from shortcut_audit.core.text import value_key
from shortcut_audit.data.matching import positions_of
from shortcut_audit.data.samples import task_names, tasks_of
from shortcut_audit.data.tables.columns import column, has_column, keys_of, places
from shortcut_audit.data.tables.reading import read_metadata

LABEL, PATH = "label", "path"
ANY_OTHER = "*"


def read_labels(
    file: Path | None, samples: pd.DataFrame, class_of: Mapping[str, str]
) -> dict[str | None, pd.Series]:
    """Maps each task to its labels."""
    tasks, names = tasks_of(samples, None), task_names(samples) or [LABEL]
    if not file:
        return {task.name: pd.Series(dtype=float) for task in tasks}
    table = read_metadata(file.expanduser(), [PATH, *names])
    try:
        labels = {t.name: _of_task(table, file, samples, t, class_of) for t in tasks}
    except AuditError as error:
        raise AuditError(f"{file}: {error}") from error
    if all(own.empty for own in labels.values()):
        raise AuditError(f"{file} has no label. Write them into the column {listing(names)}.")
    return labels


def _of_task(
    table: pd.DataFrame, file: Path, samples: pd.DataFrame, task: Task, class_of: Mapping[str, str]
) -> pd.Series:
    """The class numbers under the index of the samples. `class_of` maps the dataset's labels."""
    if task.name and not has_column(table, task.name):
        return pd.Series(dtype=float)
    cells = column(table, task.name or LABEL)
    cells = cells[cells != ""]
    paths = column(table, PATH)[cells.index].str.removeprefix(FORMULA_GUARD)
    rows = pd.Series(positions_of(paths, samples["path"], file, names_suffice=True), cells.index)
    if (rows < 0).any():
        raise AuditError(
            f"{places(paths[rows < 0])}: no sample has this path. Keep the worklist's."
        )
    names = {label: name for label, name in class_of.items() if label != ANY_OTHER}
    names |= {name: name for name in task.classes}
    numbers = {value_key(label): task.classes.index(name) for label, name in names.items()}
    labels = keys_of(cells).map(numbers)
    if labels.isna().any():
        raise AuditError(
            f"{places(cells[labels.isna()])}: this is no class. Write one of "
            f"{listing(task.classes)}, or leave the cell empty."
        )
    if (differs := labels.groupby(rows).transform("nunique") > 1).any():
        raise AuditError(f"{places(paths[differs])}: one image has different labels. Keep one.")
    return labels.groupby(rows).first()
