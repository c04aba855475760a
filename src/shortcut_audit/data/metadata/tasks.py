"""Labels coded 1 (present), 0 (absent), -1 (uncertain) and blank, for one task or several."""

import pandas as pd

from shortcut_audit.core.errors import AuditError, listing, suggestion
from shortcut_audit.core.text import value_key
from shortcut_audit.data.config.columns import Columns
from shortcut_audit.data.config.dataset import Origin
from shortcut_audit.data.metadata.cells import items_of
from shortcut_audit.data.metadata.labels import JOINERS, MISSING_WORDS
from shortcut_audit.data.tables.columns import column, each_value, has_column, keys_of, places

POLICY_CODES = {"positive": "1", "negative": "0", "unlabelled": ""}
# A column counts as coded even if a few of its cells hold typos.
CODED_SHARE = 0.9
CHOICES = {
    "uncertain": "positive, negative, unlabelled or drop",
    "blank": "negative, no_finding, unlabelled or drop",
}
BINARY_CODES = {"1": 1, "true": 1, "yes": 1, "0": 0, "false": 0, "no": 0}


def apply_policy(table: pd.DataFrame, origin: Origin) -> tuple[pd.Series, pd.Series]:
    """The label cells under the study's policy, and the reason where it drops a row."""
    cells = column(table, str(origin.columns.label))
    keys = keys_of(cells)
    _require_policy(keys, origin)
    blank = each_value(cells, lambda cell: not items_of(cell, origin.label_separator), "bool")
    reasons = pd.Series(index=cells.index, dtype="str")
    for kind, policy, rows in (
        ("uncertain", origin.uncertain, keys == "-1"),
        ("blank", origin.blank, blank),
    ):
        if policy == "no_finding":
            normal = rows & (keys_of(column(table, "No Finding")) == "1")
            cells, rows, policy = cells.mask(normal, "0"), rows & ~normal, "drop"
        if policy == "drop":
            reasons = reasons.mask(rows, f"label is {kind}")
        elif policy:
            cells = cells.mask(rows, POLICY_CODES[policy])
    return cells, reasons


def _require_policy(keys: pd.Series, origin: Origin) -> None:
    coded = keys.isin(["1", "0", "-1", ""])
    counts = keys[coded].value_counts()
    present = set(counts.index)
    # Where labels are 1 and -1 alone, -1 is the other class.
    if present <= {"1", "-1"} or coded[keys != ""].mean() < CODED_SHARE:
        return
    listed = set(map(value_key, origin.class_of))
    if "-1" in present and len(invalid := keys[~coded & ~keys.isin(listed)]):
        raise AuditError(
            f"{places(invalid)}: the other labels are 1, 0, -1 or blank. Correct the cell, drop it "
            "with a filter, or name it in dataset.classes."
        )
    undecided = {
        "uncertain": "-1" in present - listed and not origin.uncertain,
        # Beside a plain 1 and 0, a blank is a sample without a label.
        "blank": "" in present - listed
        and not origin.blank
        and ("-1" in present or ("1" in present and "0" not in present)),
    }
    if requests := [f"dataset.{key} to {CHOICES[key]}" for key in CHOICES if undecided[key]]:
        tally = ", ".join(
            f"{counts.get(key, 0):,} x {key or 'blank'}" for key in ("1", "0", "-1", "")
        )
        raise AuditError(
            f"Column {keys.name!r} holds {tally}, and results depend on what these mean. "
            f"Set {', and '.join(requests)}."
        )


def task_labels(table: pd.DataFrame, origin: Origin, source: str) -> pd.Series:
    """`source` is a column, or one of the labels in the label column."""
    if has_column(table, source) or not origin.columns.label:
        return _from_column(table, origin, source)
    cells, separator = column(table, origin.columns.label), origin.label_separator
    items = {cell: items_of(cell, separator) for cell in cells.unique().tolist()}
    present = sorted({item for labels in items.values() for item in labels})
    wanted = value_key(source)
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
