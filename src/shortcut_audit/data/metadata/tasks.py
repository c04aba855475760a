"""The labels of a multi-label study: for each task 1, 0 or unknown."""

import pandas as pd

from shortcut_audit.core.errors import AuditError, listing, suggestion
from shortcut_audit.core.text import value_key
from shortcut_audit.data.config.columns import Columns
from shortcut_audit.data.config.dataset import Origin
from shortcut_audit.data.metadata.cells import items_of
from shortcut_audit.data.metadata.labels import JOINERS, MISSING_WORDS
from shortcut_audit.data.metadata.policy import apply_policy
from shortcut_audit.data.tables.columns import column, each_value, has_column, keys_of, places

BINARY_CODES = {"1": 1, "true": 1, "yes": 1, "0": 0, "false": 0, "no": 0}


def task_labels(table: pd.DataFrame, origin: Origin, source: str) -> pd.Series:
    """`source` is a column, or one of the labels in the label column."""
    if has_column(table, source) or not origin.columns.label:
        return _from_column(table, origin, source)
    cells, separator = column(table, origin.columns.label), origin.label_separator
    items = {cell: items_of(cell, separator) for cell in cells.unique().tolist()}
    present, wanted = (
        sorted({item for labels in items.values() for item in labels}),
        value_key(source),
    )
    joined = [item for item in present if wanted in map(value_key, JOINERS.split(item))]
    if joined := [item for item in joined if value_key(item) != wanted]:
        raise AuditError(
            f"Column {cells.name!r} has several labels in one cell, such as {joined[0]!r}. Set "
            "dataset.label_separator to the character that separates them."
        )
    if wanted not in map(value_key, present):
        raise AuditError(
            f"The task {source!r} is neither a column nor a label.{suggestion(source, present)} "
            f"The labels in {cells.name!r} are {listing(present)}."
        )
    blank = 0 if origin.blank == "negative" else None

    def label(cell: str) -> int | None:
        keys = set(map(value_key, items[cell])) - MISSING_WORDS
        return int(wanted in keys) if keys else blank

    return each_value(cells, label, "Int64")


def _from_column(table: pd.DataFrame, origin: Origin, name: str) -> pd.Series:
    """A row that a policy drops is unknown for this task alone."""
    task_origin = origin.model_copy(update={"columns": Columns(label=name), "classes": None})
    cells, reasons = apply_policy(table, task_origin)
    keys = keys_of(cells.mask(reasons.notna(), ""))
    if len(invalid := cells[~keys.isin([*BINARY_CODES, "", *MISSING_WORDS])]):
        raise AuditError(
            f"{places(invalid)}: a task's label is 1, 0 or blank. Correct the cell, or say what -1 "
            "means in dataset.uncertain."
        )
    return keys.map(BINARY_CODES).astype("Int64")
