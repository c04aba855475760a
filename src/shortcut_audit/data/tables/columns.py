"""Finds columns by name, and describes where cells are."""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import pandas as pd

from shortcut_audit.core.errors import AuditError, listing, shortened, suggestion
from shortcut_audit.core.text import fold, value_key


def has_column(table: pd.DataFrame, name: str) -> bool:
    return fold(name) in map(fold, table.columns)


def column(table: pd.DataFrame, name: str) -> pd.Series:
    """The column of that name, in any letter case."""
    names = list(table.columns)
    positions = [i for i, other in enumerate(names) if other == name] or [
        i for i, other in enumerate(names) if fold(other) == fold(name)
    ]
    if not positions:
        raise AuditError(
            f"The table has no column {name!r}.{suggestion(name, names)} "
            f"Its columns are {listing(names, 60)}."
        )
    if any(not table.iloc[:, i].equals(table.iloc[:, positions[0]]) for i in positions[1:]):
        raise AuditError(
            f"The table has {len(positions)} columns called {name!r}. Rename all but one."
        )
    return table.iloc[:, positions[0]]


def each_value(cells: pd.Series, convert: Callable[[str], object], dtype: str = "str") -> pd.Series:
    """Like `map`, but converts each distinct value once."""
    codes, values = cells.fillna("").factorize()
    converted = pd.array([convert(value) for value in values.tolist()], dtype=dtype)
    return pd.Series(converted.take(codes), cells.index, dtype, cells.name)


def keys_of(cells: pd.Series) -> pd.Series:
    return each_value(cells, value_key)


def places(cells: pd.Series, most: int = 10) -> str:
    """Describes where these cells are, as the start of a message."""
    shown = ", ".join(f"row {row} ({shortened(cell)!r})" for row, cell in cells.head(most).items())
    rest = f" and {len(cells) - most:,} more" if len(cells) > most else ""
    return f"Column {cells.name!r}, {shown}{rest}"


@contextmanager
def errors_about(table: Path | str) -> Iterator[None]:
    """Starts the message of the block's error with the table's name."""
    try:
        yield
    except AuditError as error:
        raise type(error)(f"{table}: {error}") from None


def row_names(table: pd.DataFrame) -> pd.Series:
    """What stands in for the path of a sample that has no file."""
    return "row_" + table.index.to_series().astype("str")


def columns_by_name(wanted: list[str], columns: list[str]) -> list[int] | None:
    """Returns the position of each wanted name's column, or None if the match is ambiguous.

    The name `cat` matches columns such as `cat`, `p_cat` or `cat score`.
    """
    affixes = [[_affixes(name, column) for column in columns] for name in wanted]
    # Both `p_cell` and `p_basal_cell` fit “cell”, so all names must have the same affixes.
    shared = set.intersection(*(set(filter(None, candidates)) for candidates in affixes))
    return [candidates.index(min(shared)) for candidates in affixes] if len(shared) == 1 else None


def _affixes(name: str, column: str) -> tuple[str, str] | None:
    name, column = (re.sub(r"[\W_]+", " ", fold(text)).strip() for text in (name, column))
    before, match, after = f" {column} ".partition(f" {name} ")
    return (before, after) if match else None
