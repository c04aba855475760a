"""From a column to an attribute: its values mapped, or its numbers binned."""

import logging
from itertools import pairwise

import numpy as np
import pandas as pd

from shortcut_audit.core.errors import listing
from shortcut_audit.core.text import value_key
from shortcut_audit.data.config.columns import Attribute
from shortcut_audit.data.metadata.cells import one_spelling
from shortcut_audit.data.metadata.labels import MISSING_WORDS
from shortcut_audit.data.tables.columns import each_value, places
from shortcut_audit.data.tables.numbers import numbers, with_decimal_points

log = logging.getLogger(__name__)


def attribute_values(cells: pd.Series, settings: Attribute, decimal: str | None) -> pd.Series:
    if settings.map:
        cells = _mapped(cells, settings.map)
    if settings.bins:
        return binned(numbers(cells, decimal), settings.bins, settings.names)
    words = cells[each_value(cells, lambda cell: value_key(cell) in MISSING_WORDS, "bool")]
    if len(words := words[~words.isin(settings.map.values())]):
        log.warning(
            "%s: taken for a value. If it is missing, say so with `map: {%s: null}`.",
            places(words.drop_duplicates()),
            words.iloc[0],
        )
    return one_spelling(with_decimal_points(cells, decimal))


def binned(values: pd.Series, borders: list[float], names: list[str] | None = None) -> pd.Series:
    """A value on a border belongs to the bin above it."""
    between = [f"{low:g} to under {high:g}" for low, high in pairwise(borders)]
    names = names or [f"under {borders[0]:g}", *between, f"{borders[-1]:g} and over"]
    bins = np.array(names)[np.searchsorted(borders, values, side="right")]
    return pd.Series(bins, values.index, "str").mask(values.isna())


def _mapped(cells: pd.Series, replacements: dict[str, str | None]) -> pd.Series:
    new = {value_key(old): value or "" for old, value in replacements.items()}

    def replaced(cell: str) -> str:
        return new.get(value_key(cell), new.get("*", cell) if cell else "")

    present = sorted(filter(None, cells.unique().tolist()))
    known = {*new, *map(value_key, new.values())}
    if present and "*" not in new and known.isdisjoint(map(value_key, present)):
        log.warning(
            "The map for column %r names none of its values, which are %s.",
            cells.name,
            listing(present),
        )
    return each_value(cells, replaced)
