"""The levels of an attribute: its values, or the quartiles of a quantity."""

import re
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import is_bool_dtype, is_datetime64_dtype, is_numeric_dtype

from shortcut_audit.core.errors import AuditError
from shortcut_audit.data.dates import TIME_NAME, dates_in
from shortcut_audit.data.metadata.attributes import binned
from shortcut_audit.data.metadata.cells import natural, one_spelling
from shortcut_audit.data.tables.numbers import NO_VALUE, numbers

BLANK = "(blank)"
OTHERS = "(all others)"
# An attribute with up to this many values has those values as its levels.
MAX_PLAIN_LEVELS = 12
# A value with fewer groups may be an identifier or a note, and is pooled. The first limit is for an
# attribute with few values, and the second for one with many.
MIN_GROUPS_PER_LEVEL = (3, 5)
# Whole numbers are codes if they recur this often on average, unless the column's name decides.
CODE_RECURRENCE = 20
# The borders of narrow bins.
NARROW_QUANTILES = [0.02, 0.05, 0.1, 0.25, 0.5, 0.75, 0.9, 0.95, 0.98]
# With this few distinct amounts, each common one is a bin.
FEW_AMOUNTS = 30
MAX_NON_NUMERIC_SHARE = 0.1
AMOUNT = (
    "[-+\N{MINUS SIGN}]?"
    r"((\d+|[1-9]\d?\d?([.,' ]\d{3})+)([.,]\d*)?|[.,]\d+)([eE][-+]?\d+)?|\d{1,3}[YMWDymwd]"
)
QUANTITY = re.compile(
    r"\b(ages?|years?|yrs|months?|weeks?|days?|weight|height|bmi|size|width|length|diameter|"
    r"thickness|volume|dose|kvp?|exposure|count|duration|patientage)\b"
)
CODE = re.compile(
    r"\b(id|code|site|hospital|clinic|cent(er|re)|institution|facility|ward|scanner|device|"
    r"machine|camera|vendor|station|batch|region|version|software|firmware)(s|id)?\b"
)


def levels_of(values: pd.Series, groups: pd.Series, categorical: bool = False) -> pd.Categorical:
    """Each row's level. A blank is a level too, and `categorical` says that numbers are codes."""
    if not categorical and (amounts := quantity_in(values)) is not None:
        return _bins(amounts, _quartiles(amounts.dropna()))
    texts = as_text(values)
    sizes = pd.Series(groups.array).groupby(texts.array).nunique()
    named = sizes.index[sizes >= MIN_GROUPS_PER_LEVEL[len(sizes) > MAX_PLAIN_LEVELS]]
    return _levels(
        texts.where(texts.isin(named) | texts.isna(), OTHERS), sorted(named, key=natural)
    )


def narrow_bins(values: pd.Series) -> pd.Categorical | None:
    """Cuts a quantity into narrow bins, as a quartile can hide the few children among the young."""
    if (amounts := quantity_in(values)) is None:
        return None
    shares = amounts.value_counts(normalize=True).sort_index()
    common = shares.to_numpy() >= NARROW_QUANTILES[0]
    common_borders = (
        shares.index[common | np.r_[False, common[:-1]]] if len(shares) < FEW_AMOUNTS else []
    )
    borders = {*amounts.quantile(NARROW_QUANTILES, "higher"), *common_borders}
    return _bins(amounts, sorted(borders - {amounts.min()}))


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


def quantity_in(values: pd.Series) -> pd.Series | None:
    """Returns the values as numbers or dates if they measure something, unlike hospitals' ids."""
    is_coded = is_bool_dtype(values) or isinstance(values.dtype, pd.CategoricalDtype)
    if (
        is_coded
        or (distinct := (values if is_numeric_dtype(values) else as_text(values)).nunique())
        <= MAX_PLAIN_LEVELS
    ):
        return None
    words = re.sub(r"(?<=[a-z])(?=[A-Z])|[\W\d_]+", " ", str(values.name)).lower()
    may_be_dates = TIME_NAME.search(words) or not CODE.search(words)
    if may_be_dates and (dates := dates_in(values, words)) is not None:
        return dates
    amounts = values if is_numeric_dtype(values) else _amounts(as_text(values).rename(values.name))
    if amounts is None:
        return None
    amounts = pd.Series(amounts.to_numpy(float, na_value=np.nan), values.index)
    if QUANTITY.search(words) or (amounts.dropna() % 1).any():
        return amounts
    return None if CODE.search(words) or amounts.count() >= CODE_RECURRENCE * distinct else amounts


def _amounts(texts: pd.Series) -> pd.Series | None:
    """Reads numbers as a table has them. An age of `90+` is 90."""
    bare = texts.str.lstrip("<>≤≥= ").str.rstrip("+")
    # De-identified tables have a few cells such as `withheld`, which count as blank.
    non_numeric = bare.notna() & ~bare.str.fullmatch(AMOUNT) & ~bare.str.lower().isin(NO_VALUE)
    is_numeric = non_numeric.sum() <= MAX_NON_NUMERIC_SHARE * bare.count()
    return numbers(bare.mask(non_numeric)) if is_numeric else None


def _bins(amounts: pd.Series, borders: list[Any]) -> pd.Categorical:
    borders, names = borders or [amounts.max()], None
    if is_datetime64_dtype(amounts):
        days = [f"{border:%Y-%m-%d}" for border in borders]
        between = [f"{first} to before {last}" for first, last in pairwise(days)]
        names = [f"before {days[0]}", *between, f"from {days[-1]}"]
    texts = binned(amounts, borders, names)
    return _levels(texts, amounts.groupby(texts.array).min().sort_values().index.tolist())


def _levels(texts: pd.Series, order: list[str]) -> pd.Categorical:
    names = list(dict.fromkeys([*order, OTHERS, BLANK]))
    return pd.Categorical(texts.fillna(BLANK), names).remove_unused_categories()


def _quartiles(amounts: pd.Series) -> list[float]:
    """A value that fills a quarter by itself, as zeros often do, gets a bin of its own."""
    shares = amounts.value_counts(normalize=True).sort_index()
    following = shares.index[1:][shares.to_numpy()[:-1] >= 0.25]
    borders = {*amounts.quantile([0.25, 0.5, 0.75], "higher"), *following}
    return sorted(borders - {amounts.min()})
