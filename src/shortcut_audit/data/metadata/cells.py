"""What single cells mean: several labels in one, and one value in several spellings."""

import ast
import re
import warnings
from collections.abc import Callable
from functools import lru_cache

import pandas as pd

from shortcut_audit.core.text import value_key
from shortcut_audit.data.tables.columns import each_value

# As a `label_separator`, this word says that each cell is one label, whatever it holds.
NO_SEPARATOR = "none"


def items_of(cell: str, separator: str | None) -> list[str]:
    """The labels in a cell. A list as Python or JSON writes it needs no separator."""
    if separator == NO_SEPARATOR:
        items = [cell]
    elif (listed := _as_list(cell)) is not None:
        items = listed
    else:
        items = cell.split(separator) if separator else [cell]
    return [item.strip() for item in items if item.strip()]


def is_list(cell: str) -> bool:
    return _as_list(cell) is not None


def one_spelling(cells: pd.Series, key_of: Callable[[str], str] = value_key) -> pd.Series:
    """Values that differ in letter case, spaces or a final .0 take their commonest spelling."""
    counts = cells.value_counts(sort=False).sort_index(ascending=False).sort_values(kind="stable")
    keys = {value: key_of(value) for value in counts.index.tolist()}
    usual = {key: value for value, key in keys.items()}
    return each_value(cells, lambda value: (value and usual[keys[value]]) or None)


def natural(text: str) -> list[str | int]:
    """Sorts 2 before 10."""
    return [int(p) if i % 2 else p for i, p in enumerate(re.split(r"(\d+)", value_key(text)))]


@lru_cache(maxsize=100_000)
def _as_list(cell: str) -> list[str] | None:
    if not (cell.startswith("[") and cell.endswith("]")):
        return None
    try:
        with warnings.catch_warnings(action="ignore"):
            # NumPy prints lists without commas, and Python would run the items together.
            parsed = ast.literal_eval(re.sub(r"""(?<=\w['"])\s+(?=['"])""", ", ", cell))
    except (ValueError, SyntaxError, MemoryError, RecursionError, TypeError):
        return None
    return [str(item) for item in parsed if item is not None]
