"""Dates as tables have them: in any usual spelling, or as whole numbers."""

import re
from collections.abc import Iterator

import pandas as pd
from pandas.api.types import is_datetime64_any_dtype, is_numeric_dtype

from shortcut_audit.core.errors import AuditError
from shortcut_audit.data.tables.numbers import NO_VALUE

# A time of day after the date is of no interest.
TIME = r"(?i)(?<=\d)(?:[T ,]+\d{1,2}:\d\d.*)$"
YEAR_FIRST = ("%Y %m %d", "%y %m %d", "%Y %m", "%Y %b %d", "%Y %b")
BEFORE_YEAR = ("%d %m", "%m %d", "%d %b", "%d %B", "%b %d", "%B %d", "%b", "%B")
YEAR_LAST = tuple(f"{start} {year}" for start in BEFORE_YEAR for year in ("%Y", "%y"))
SPELLINGS = (*YEAR_FIRST, *YEAR_LAST, "%m %Y")
# Surely a date, unlike a version such as 3.2.10.
DATE_LIKE = (
    r"(19|20)\d\d([-/年]\d\d?|(\D+\d\d?){2})\D?|(\d\d?\W+\d\d?\W+|\d\d?[-/]|\d\d\.)(19|20)\d\d"
    r"|\d\d?/\d\d?/\d\d|\d\d([-.]\d\d){2}|\d\d?\W+\D{3,10}\W+(19|20)\d\d"
)
# Whole numbers of these lengths start with the year, the month and the day.
DAY_DIGITS = (8, 12, 14)
# Other numbers are dates only under such a name, since codes and measurements look alike.
DATE_NAME = re.compile(r"date|datum|fecha|acquired|created")
TIME_NAME = re.compile(rf"{DATE_NAME.pattern}|time|month|monat|period")
SPREADSHEET_ORIGIN = "1899-12-30"
UNIX_UNITS = ("s", "ms", "us", "ns")
YEARS = range(1980, 2100)
# De-identified tables have a few cells such as `withheld`, which count as blank.
MIN_DATED_SHARE = 0.9


def dates_in(values: pd.Series, name: str) -> pd.Series | None:
    """Returns each value's day, if the values are dates. `name` may have the column's words."""
    if is_datetime64_any_dtype(values):
        return values.dt.tz_localize(None).dt.normalize()
    if is_numeric_dtype(values) and not (values.dropna() > 10_000).all():
        return None
    codes, distinct = pd.factorize(values)
    texts = pd.Series(distinct.astype(str), dtype="str").str.strip()
    texts = texts.str.replace(TIME, "", regex=True)
    texts = texts[~texts.str.lower().isin(NO_VALUE)]
    readings = [own for own in _readings(texts, name) if own.notna().mean() >= MIN_DATED_SHARE]
    most = max((own.count() for own in readings), default=0)
    first, *others = [own for own in readings if own.count() == most] or [None]
    if (first is None and _are_dated(texts)) or any(not own.equals(first) for own in others):
        raise AuditError(
            f"The attribute {values.name!r} holds dates such as {texts.iloc[0]!r}, whose day, "
            "month and year cannot be told for sure. Write them as 2024-03-31. If they are codes, "
            "make the column categorical, in a study with `review.categorical`."
        )
    return None if first is None else first.reindex(codes).set_axis(values.index)


def _readings(texts: pd.Series, name: str) -> Iterator[pd.Series]:
    """Yields the days that the texts would be in each spelling."""
    numbers = pd.to_numeric(texts, errors="coerce")
    if numbers.notna().mean() < MIN_DATED_SHARE:
        words = texts.str.replace(r"[-./,\s年月日]+", " ", regex=True).str.strip()
        named_months = [spelling for spelling in SPELLINGS if "%b" in spelling.lower()]
        for spelling in SPELLINGS if _are_dated(texts) else named_months:
            # Trying a few cells first keeps a long column of other text quick.
            if pd.to_datetime(words.head(20), errors="coerce", format=spelling).notna().any():
                yield pd.to_datetime(words, errors="coerce", format=spelling)
        return
    digits = texts.str.removesuffix(".0")
    days = digits[digits.str.len().isin(DAY_DIGITS)].str[:8]
    readings = [pd.to_datetime(days, errors="coerce", format="%Y%m%d")]
    if DATE_NAME.search(name):
        readings.append(
            pd.to_datetime(numbers, errors="coerce", unit="D", origin=SPREADSHEET_ORIGIN)
        )
    if TIME_NAME.search(name):
        months = digits[digits.str.len() == len("202403")]
        readings.append(pd.to_datetime(months, errors="coerce", format="%Y%m"))
        readings += [pd.to_datetime(numbers, errors="coerce", unit=unit) for unit in UNIX_UNITS]
    for dates in readings:
        yield dates.where(dates.dt.year.isin(YEARS)).dt.normalize().reindex(texts.index)


def _are_dated(texts: pd.Series) -> bool:
    return texts.str.fullmatch(DATE_LIKE).mean() >= MIN_DATED_SHARE
