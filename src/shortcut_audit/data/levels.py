"""The levels of an attribute: its values, or the quartiles of a quantity."""

import re
from collections.abc import Iterable, Iterator
from itertools import pairwise
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd
from pandas.api.types import is_bool_dtype, is_datetime64_dtype, is_numeric_dtype

from shortcut_audit.core.errors import AuditError
from shortcut_audit.data.dates import dates_in
from shortcut_audit.data.metadata.attributes import bin_names
from shortcut_audit.data.metadata.cells import natural, one_spelling
from shortcut_audit.data.tables.numbers import NO_VALUE, numbers

BLANK = "(blank)"
OTHERS = "(all others)"
# An attribute with up to this many values has those values as its levels.
MAX_PLAIN_LEVELS = 12
# A value with fewer groups may be an identifier or a note, and is pooled. The first limit is for an
# attribute with few values, and the second for one with many.
MIN_GROUPS_PER_LEVEL = (3, 5)
# Whole numbers can be codes only if a typical one has this many groups.
CODE_RECURRENCE = 3
# Up to this many whole numbers that recur can each be settled as a level.
FEW_CODES = 30
# The counts of a quantity's neighbouring values correlate, by more than this many standard errors.
SMOOTH_Z = 2.5
# The sizes of sites differ by more than this many times the variance that chance would give.
ROUGH_DISPERSION = 3
# A quantity is also cut into this many equal bands, to find a gap in its middle, such as one month.
BANDS = 30
# Each end of a quantity is looked at with these shares of the images, as its size is not known.
END_SHARES = (0.005, 0.01, 0.015, 0.02, 0.03, 0.05)
# The borders of narrow bins.
NARROW_QUANTILES = [0.02, 0.05, 0.1, 0.25, 0.5, 0.75, 0.9, 0.95, 0.98]
# With this few distinct amounts, each common one is a bin.
FEW_AMOUNTS = 30
MAX_NON_NUMERIC_SHARE = 0.1
AMOUNT = (
    "[-+\N{MINUS SIGN}]?"
    r"((\d+|[1-9]\d?\d?([.,' ]\d{3})+)([.,]\d*)?|[.,]\d+)([eE][-+]?\d+)?|\d{1,3}[YMWDymwd]"
)
Kind = Literal["all", "target", "level", "pair", "bin", "band", "end", "value"]


class Reading(NamedTuple):
    """An attribute's levels, and its values as numbers or dates if they can be read as such."""

    levels: pd.Categorical
    amounts: pd.Series | None = None
    is_quantity: bool = False

    def finer(self, groups: pd.Series) -> Iterator[tuple[Kind, pd.Categorical]]:
        """Divides numbers in the ways that their levels do not, since those can hide a gap.

        A quartile hides the few children among the young, and the bad one among numbered sites.
        """
        if self.amounts is None:
            return
        yield "bin", _narrow_bins(self.amounts)
        yield from (("end", ends) for ends in _ends(self.amounts))
        if self.is_quantity and self.amounts.nunique() > 2 * BANDS:
            borders = self.amounts.quantile(np.arange(1, BANDS) / BANDS, "higher")
            yield "band", _bins(self.amounts, borders)
        if self.is_quantity:
            yield "value", _recurring(self.amounts, groups)


def reading_of(values: pd.Series, groups: pd.Series, categorical: bool = False) -> Reading:
    """Reads a column by what it holds. `categorical` says that its numbers are codes."""
    amounts, is_quantity = (None, False) if categorical else _amounts_in(values, groups)
    if amounts is not None and is_quantity:
        return Reading(_quartiles(amounts), amounts, True)
    return Reading(_values(as_text(values), groups), amounts)


def levels_of(values: pd.Series, groups: pd.Series, categorical: bool = False) -> pd.Categorical:
    """Each row's level. A blank is a level too."""
    return reading_of(values, groups, categorical).levels


def _quartiles(amounts: pd.Series) -> pd.Categorical:
    """A value that fills a quarter by itself, as zeros often do, gets a bin of its own."""
    shares = amounts.value_counts(normalize=True).sort_index()
    following = shares.index[1:][shares.to_numpy()[:-1] >= 0.25]
    return _bins(amounts, [*amounts.dropna().quantile([0.25, 0.5, 0.75], "higher"), *following])


def _narrow_bins(amounts: pd.Series) -> pd.Categorical:
    shares = amounts.value_counts(normalize=True).sort_index()
    is_common = (shares.to_numpy() >= NARROW_QUANTILES[0]) & (len(shares) < FEW_AMOUNTS)
    around_common = shares.index[is_common | np.r_[False, is_common[:-1]]]
    return _bins(amounts, [*amounts.quantile(NARROW_QUANTILES, "higher"), *around_common])


def as_text(values: pd.Series) -> pd.Series:
    """Values of any type as a study's table would hold them: 3.0 is 3, and a blank is missing."""
    try:
        codes, distinct = pd.factorize(values)
    except TypeError:
        raise AuditError(
            f"The column {values.name!r} holds lists. Keep one value a cell."
        ) from None
    whole = (isinstance(value, float) and value.is_integer() for value in distinct.tolist())
    texts = [str(int(v) if w else v).strip() for v, w in zip(distinct.tolist(), whole, strict=True)]
    return one_spelling(pd.Series(pd.array([*texts, ""], "str").take(codes), values.index))


def _amounts_in(values: pd.Series, groups: pd.Series) -> tuple[pd.Series | None, bool]:
    """Returns the values as numbers or dates, if they are such, and whether they are a quantity."""
    if is_bool_dtype(values) or isinstance(values.dtype, pd.CategoricalDtype):
        return None, False
    cells = values if is_numeric_dtype(values) else as_text(values).rename(values.name)
    if cells.nunique() <= MAX_PLAIN_LEVELS:
        return None, False
    amounts = cells if is_numeric_dtype(cells) else _amounts(cells)
    if amounts is not None:
        amounts = pd.Series(amounts.to_numpy(float, na_value=np.nan), values.index)
    sizes = _sizes(cells if amounts is None else amounts, groups)
    recurs = sizes.median() >= CODE_RECURRENCE
    try:
        dates = dates_in(values, "")
    except AuditError:
        if not (recurs and len(sizes) <= FEW_CODES):
            raise
        return None, False  # Few versions such as 10.11.12 are levels, even if they are days.
    if amounts is None:
        return dates, True
    if recurs and _are_codes(sizes, dates is not None):
        return amounts, False
    # A name can only say that a quantity's unit is a date, which words the same levels otherwise.
    words = re.sub(r"(?<=[a-z])(?=[A-Z])|[\W\d_]+", " ", str(values.name)).lower()
    return amounts if (dates := dates_in(values, words)) is None else dates, True


def _are_codes(sizes: pd.Series, may_be_dates: bool) -> bool:
    """`sizes` counts the groups of each number. Those of a quantity change smoothly along it."""
    numbers, counts = sizes.index.to_numpy(), sizes.to_numpy(float)
    if (numbers % 1).any() or np.abs(numbers).max() > 2**53:
        return False
    gaps = np.diff(numbers).astype(np.int64)
    step, is_few = np.gcd.reduce(gaps), len(sizes) <= FEW_CODES
    if is_few and step == 1:
        return True
    logs = np.log(counts) - np.log(counts).mean()
    if may_be_dates or logs[1:] @ logs[:-1] > SMOOTH_Z / np.sqrt(len(logs)) * (logs @ logs) + 1e-9:
        return False
    is_rough = (np.diff(counts) ** 2).mean() > 2 * ROUGH_DISPERSION * counts.mean()
    return is_few or is_rough or np.median(gaps) > step or numbers[0] in (0, 1)


def _sizes(cells: pd.Series, groups: pd.Series) -> pd.Series:
    return groups.reset_index(drop=True).groupby(cells.reset_index(drop=True)).nunique()


def _values(texts: pd.Series, groups: pd.Series) -> pd.Categorical:
    sizes = _sizes(texts, groups)
    named = sizes.index[sizes >= MIN_GROUPS_PER_LEVEL[len(sizes) > MAX_PLAIN_LEVELS]]
    pooled = texts.where(texts.isin(named) | texts.isna(), OTHERS).fillna(BLANK)
    order = dict.fromkeys([*sorted(named, key=natural), OTHERS, BLANK])
    return pd.Categorical(pooled, list(order)).remove_unused_categories()


def _recurring(amounts: pd.Series, groups: pd.Series) -> pd.Categorical:
    """Takes each amount for a code. Most measurements are unique, and need not be spelled out."""
    kept = amounts.where(amounts.map(amounts.value_counts()) >= MIN_GROUPS_PER_LEVEL[1])
    texts = as_text(kept.dt.date if is_datetime64_dtype(kept) else kept)
    return _values(texts.mask(kept.isna() & amounts.notna(), OTHERS), groups)


def _ends(amounts: pd.Series) -> Iterator[pd.Categorical]:
    """Yields the lowest and the highest values against the rest, for each size of an end."""
    shares = amounts.value_counts(normalize=True).sort_index()
    below, borders = shares.cumsum().to_numpy()[:-1], shares.index[1:]
    cuts = (
        tuple(borders[np.abs(below - share).argmin()] for share in (end, 1 - end))
        for end in END_SHARES
    )
    for low, high in dict.fromkeys(cuts):
        if low < high:
            bins = _bins(amounts, [low, high])
            first, middle, last, *blank = bins.categories
            renamed = bins.rename_categories({middle: OTHERS})
            yield renamed.reorder_categories([first, last, OTHERS, *blank])


def _amounts(texts: pd.Series) -> pd.Series | None:
    """Reads numbers as a table has them. An age of `90+` is 90."""
    bare = texts.str.lstrip("<>≤≥= ").str.rstrip("+")
    # De-identified tables have a few cells such as `withheld`, which count as blank.
    non_numeric = bare.notna() & ~bare.str.fullmatch(AMOUNT) & ~bare.str.lower().isin(NO_VALUE)
    is_numeric = non_numeric.sum() <= MAX_NON_NUMERIC_SHARE * bare.count()
    return numbers(bare.mask(non_numeric)) if is_numeric else None


def _bins(amounts: pd.Series, borders: Iterable[Any]) -> pd.Categorical:
    borders = sorted(set(borders) - {amounts.min()}) or [amounts.max()]
    if is_datetime64_dtype(amounts):
        days = [f"{border:%Y-%m-%d}" for border in borders]
        between = [f"{first} to before {last}" for first, last in pairwise(days)]
        names = [f"before {days[0]}", *between, f"from {days[-1]}"]
    else:
        names = bin_names(borders)
    # Bins whose borders are too close for their names to differ are one.
    codes, distinct = pd.factorize(pd.Index([*names, BLANK]))
    places = np.where(amounts.isna(), -1, pd.Index(borders).searchsorted(amounts, "right"))
    return pd.Categorical.from_codes(codes[places], distinct).remove_unused_categories()
