"""From label cells to classes."""

import logging
import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass

import pandas as pd

from shortcut_audit.core.errors import AuditError, listing, not_audited, suggestion
from shortcut_audit.core.tasks import MOST_CLASSES
from shortcut_audit.core.text import NUMBER, value_key
from shortcut_audit.data.images.picture import image_suffix
from shortcut_audit.data.metadata.cells import NO_SEPARATOR, is_list, items_of, natural
from shortcut_audit.data.tables.columns import each_value, places

Classes = dict[str, list[str]]
ANY_OTHER = "*"
# A label in fewer rows is a typo or a note, unless many rows have such labels.
SMALLEST_CLASS = 3
# Fractional labels with more values than this measure something, and are no grades.
MOST_GRADES = 20
REGRESSION = not_audited("a regression")
JOINERS = re.compile(r"([|;]|,(?!\d)|\+(?=\s*\w))")
# What programs write for a missing value. "None" is left out: it is often a finding's absence.
MISSING_WORDS = frozenset({"na", "n/a", "#n/a", "<na>", "nan", "null"})
log = logging.getLogger(__name__)


@dataclass(frozen=True)
class ClassifiedCells:
    classes: list[str]
    # Each cell's class, and the reason where its label fits none.
    names: pd.Series
    reasons: pd.Series
    # The labels that the cells hold.
    present: list[str]


def classify(
    cells: pd.Series,
    configured: Classes | None,
    separator: str | None,
    problems: list[str],
    partial: bool = False,
) -> ClassifiedCells:
    """Finds the class of each label cell.

    A blank cell is an unlabelled sample. A `partial` dataset need not hold every class.
    """
    items = {cell: items_of(cell, separator) for cell in cells.unique().tolist()}
    present = sorted({item for labels in items.values() for item in labels}, key=natural)
    classes = configured or _one_class_each(present if partial else _common(present, cells, items))
    class_of = {value_key(value): name for name, values in classes.items() for value in values}
    named = set(class_of) if configured else set()
    if not configured or ANY_OTHER in named:
        problems += _missing_words(cells, named)
    if not separator or (named and separator != NO_SEPARATOR):
        problems += _unsplit(cells, separator, named or set(class_of), named)

    def fitting(labels: list[str]) -> set[str]:
        names = {class_of[key] for key in map(value_key, labels or [""]) if key in class_of}
        return names or ({class_of[ANY_OTHER]} if labels and ANY_OTHER in class_of else set())

    fits = {cell: fitting(labels) for cell, labels in items.items()}
    names = each_value(cells, lambda cell: min(fits[cell]) if len(fits[cell]) == 1 else None)
    reasons = each_value(cells, lambda cell: _reason(len(fits[cell]), bool(items[cell])))
    _check_classes(classes, present, set(names.dropna().unique()), problems, partial)
    return ClassifiedCells(list(classes), names, reasons, present)


def _reason(class_count: int, labelled: bool) -> str | None:
    if class_count > 1:
        return "label is in several classes"
    return "label is in no class" if labelled and not class_count else None


def _common(present: list[str], cells: pd.Series, items: dict[str, list[str]]) -> list[str]:
    """Leaves rare labels out. As a class, a note with a patient's name would reach the report."""
    counts = Counter[str]()
    for cell, rows in cells.value_counts().items():
        counts.update(dict.fromkeys(map(value_key, items[cell]), rows))
    rare = {key for key in counts if counts[key] < SMALLEST_CLASS and not NUMBER.fullmatch(key)}
    are_many = sum(counts[key] for key in rare) > len(cells) / 10
    if not rare or are_many or len(counts) - len(rare) < 2:
        return present
    noted = [cell for cell in items if not rare.isdisjoint(map(value_key, items[cell]))]
    rows_noted = places(cells[cells.isin(noted)])
    log.warning("%s: too rare to be a class. To keep it, list it in dataset.classes.", rows_noted)
    return [label for label in present if value_key(label) not in rare]


def _one_class_each(present: list[str]) -> Classes:
    # A number is named 1, whether it was written 1.0 or 1,0.
    spellings = {value_key(v): value_key(v) if NUMBER.fullmatch(v) else v for v in present[::-1]}
    are_numbers = all(map(NUMBER.fullmatch, spellings))
    if are_numbers and len(spellings) > MOST_GRADES and any("." in key for key in spellings):
        raise AuditError(f"The labels are {len(spellings):,} different numbers. {REGRESSION}")
    if len(spellings) > MOST_GRADES and all(map(image_suffix, present)):
        raise AuditError(f"The labels name image files, as masks. {not_audited('a segmentation')}")
    if len(spellings) > MOST_CLASSES:
        raise AuditError(
            f"The label column holds {len(spellings):,} values ({listing(present, 5)}), and an "
            f"audit takes up to {MOST_CLASSES:,} classes. Check that it is the right column."
        )
    ordered = sorted(spellings, key=_number if are_numbers else natural)
    return {spellings[key]: [spellings[key]] for key in ordered}


def _number(label: str) -> float:
    return float(label.replace(",", ""))


def _missing_words(cells: pd.Series, named: set[str]) -> list[str]:
    words = cells[each_value(cells, lambda cell: value_key(cell) in MISSING_WORDS - named, "bool")]
    if words.empty:
        return []
    return [
        f"{places(words)}: a class, or a missing label? Empty the cell, drop the row, "
        "or list it in `classes`."
    ]


def _unsplit(
    cells: pd.Series, separator: str | None, labels: set[str], named: set[str]
) -> list[str]:
    """Cells that hold a known label beside others would quietly get the wrong class."""

    def unsplit_mark(cell: str) -> str | None:
        for item in [] if is_list(cell) else items_of(cell, separator):
            parts = JOINERS.split(item)
            if parts[1:] and value_key(item) not in named and labels & set(map(value_key, parts)):
                return parts[1]
        return None

    marks = each_value(cells, unsplit_mark).dropna()
    if marks.empty:
        return []
    cure = (
        f"Set dataset.label_separator to {marks.iloc[0]!r}, or to none if each cell is one label."
    )
    if separator:
        cure = f"Separate all by {separator!r}, or name the whole label in dataset.classes."
    return [f"{places(cells[marks.index], 3)}: several labels in one cell? {cure}"]


def _check_classes(
    classes: Classes, present: list[str], filled: set[str], problems: list[str], partial: bool
) -> None:
    if partial and (filled or not present):
        return
    for name in (name for name in classes if name not in filled):
        problem = "no row belongs to this class alone. List the classes that the study needs."
        if absent := absent_among(classes[name], [ANY_OTHER, *present]):
            problem = f"no row has the label {listing(absent)}.{suggestion(absent[0], present)}"
        problems.append(f"classes.{name}: {problem} The labels are {listing(present)}.")


def absent_among(values: Iterable[str], present: Iterable[str]) -> list[str]:
    """Lists the values that a study names and that no cell holds. A blank is always present."""
    known = {"", *map(value_key, present)}
    return [value for value in values if value_key(value) not in known]
