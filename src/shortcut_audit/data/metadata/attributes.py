"""From a column to an attribute, or to the identifiers of patients or lesions."""

import re
from itertools import pairwise

import numpy as np
import pandas as pd

from shortcut_audit.core.errors import AuditError
from shortcut_audit.core.text import value_key
from shortcut_audit.data.config.columns import Attribute
from shortcut_audit.data.metadata.cells import one_spelling
from shortcut_audit.data.tables.columns import each_value, keys_of, places
from shortcut_audit.data.tables.numbers import NO_VALUE, numbers, with_decimal_points

# A spreadsheet shortens a long number like this.
ROUNDED = r"\d(?:[.,]\d+)?[Ee]\+\d+"
# Zeros that pad a number, as in 007 or P-007.
PADDING = re.compile(r"(?<![\d.])0+(?=\d)")


def attribute_values(cells: pd.Series, settings: Attribute, decimal: str | None) -> pd.Series:
    if settings.map:
        cells = _mapped(cells, settings.map)
    if not settings.bins:
        return one_spelling(with_decimal_points(cells, decimal))
    values, names = numbers(cells, decimal), np.array(settings.names or bin_names(settings.bins))
    # A value on a border belongs to the bin above it.
    bins = names[np.searchsorted(settings.bins, values, "right")]
    return pd.Series(bins, values.index, "str").mask(values.isna())


def is_unmapped(cells: pd.Series, replacements: dict[str, str | None]) -> bool:
    """Whether a map names none of the column's values, neither as old nor as new ones."""
    named = {value_key(value or "") for pair in replacements.items() for value in pair}
    present = set(map(value_key, cells.unique().tolist())) - {""}
    return bool(named and present) and "*" not in named and named.isdisjoint(present)


def bin_names(borders: list[float]) -> list[str]:
    ends = [f"{border:.0f}" if abs(border) >= 1e6 else f"{border:g}" for border in borders]
    between = [f"{low} to under {high}" for low, high in pairwise(ends)]
    return [f"under {ends[0]}", *between, f"{ends[-1]} and over"]


def _mapped(cells: pd.Series, replacements: dict[str, str | None]) -> pd.Series:
    new = {value_key(old): value or "" for old, value in replacements.items()}
    return each_value(cells, lambda cell: new.get(value_key(cell), cell and new.get("*", cell)))


def group_ids(cells: pd.Series) -> pd.Series:
    """Gives each patient one identifier, however it is written. A word for missing is blank.

    Joined tables often spell one patient as 007 and as 7. Taking two patients for one only widens
    an interval, whereas taking one for two narrows it and hides a leak.
    """
    if len(rounded := cells[cells.str.fullmatch(ROUNDED)]):
        raise AuditError(
            f"{places(rounded)}: this identifier has been rounded, so different groups may look "
            "alike. Export the column again, as text."
        )
    return one_spelling(cells.mask(keys_of(cells).isin(NO_VALUE), ""), group_key)


def group_key(identifier: str) -> str:
    return PADDING.sub("", value_key(identifier))
