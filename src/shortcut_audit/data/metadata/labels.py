"""From label cells to classes."""

import logging
import re

import pandas as pd

from shortcut_audit.core.errors import AuditError, listing, suggestion
from shortcut_audit.core.text import value_key

ANY_OTHER = "*"
MAX_FOUND_CLASSES = 1000
log = logging.getLogger(__name__)


def classify(
    cells: pd.Series, classes: dict[str, list[str]] | None, separator: str | None
) -> pd.DataFrame:
    """`label` and `class_name` for each cell, or the `reason` it has none.

    A blank cell is an unlabelled sample: it has neither a label nor a reason.
    """
    items = {cell: _items(cell, separator) for cell in cells.unique()}
    present = sorted({item for found in items.values() for item in found}, key=_natural)
    classes = classes or _one_class_each(present)
    _check_values(classes, present)
    names = list(classes)
    label_of = {value_key(v): label for label, name in enumerate(names) for v in classes[name]}

    def outcome(found: list[str]) -> tuple[int | None, str | None, str | None]:
        labels = {label_of[key] for key in map(value_key, found) if key in label_of}
        if found and not labels and ANY_OTHER in label_of:
            labels = {label_of[ANY_OTHER]}
        if len(labels) == 1:
            return min(labels), names[min(labels)], None
        reason = "label is in several classes" if labels else "label is in no class"
        return None, None, reason if found else None

    columns = {"label": "Int64", "class_name": "str", "reason": "str"}
    outcomes = pd.DataFrame(map(outcome, items.values()), index=list(items), columns=list(columns))
    result = outcomes.astype(columns).loc[cells].set_axis(cells.index)
    if empty := [name for name in names if not (result["class_name"] == name).any()]:
        raise AuditError(
            f"No row belongs to the class {listing(empty)} alone. Change dataset.classes; "
            f"the labels in the table are {listing(present)}."
        )
    return result


def _items(cell: str, separator: str | None) -> list[str]:
    return [
        item.strip() for item in (cell.split(separator) if separator else [cell]) if item.strip()
    ]


def _natural(text: str) -> list[str | int]:
    """Sorts 2 before 10."""
    return [int(p) if i % 2 else p for i, p in enumerate(re.split(r"(\d+)", value_key(text)))]


def _one_class_each(present: list[str]) -> dict[str, list[str]]:
    # Of several spellings the shortest names the class: 1 rather than 1.0.
    spellings = {value_key(value): value for value in sorted(present, key=len, reverse=True)}
    if not 2 <= len(spellings) <= MAX_FOUND_CLASSES:
        raise AuditError(
            f"The label column holds {len(spellings):,} values ({listing(present, 5)}), and a "
            f"study needs 2 to {MAX_FOUND_CLASSES:,}. Check dataset.columns.label."
        )
    return {value: [value] for value in sorted(spellings.values(), key=_natural)}


def _check_values(classes: dict[str, list[str]], present: list[str]) -> None:
    known = {ANY_OTHER, *map(value_key, present)}
    for name, values in classes.items():
        absent = [value for value in values if value_key(value) not in known]
        if not absent:
            continue
        message = (
            f"dataset.classes.{name}: no row has the label {listing(absent)}."
            f"{suggestion(absent[0], present)} The labels in the table are {listing(present)}."
        )
        if absent == values:
            raise AuditError(message)
        log.warning("%s", message)
