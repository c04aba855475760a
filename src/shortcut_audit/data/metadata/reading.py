"""A user's table as a frame of text, however it was saved."""

from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import pandas as pd
import pyarrow as pa

from shortcut_audit.core.errors import AuditError, listing, suggestion
from shortcut_audit.core.text import fold
from shortcut_audit.data.metadata.cells import Line, Reading, readings

HEADER_WITHIN = 100
ROWS_PER_BLOCK = 50_000


@dataclass(frozen=True)
class Header:
    reading: Reading
    line: int
    names: list[str]


def read_metadata(
    path: Path, needed: Collection[str] = (), encoding: str | None = None
) -> pd.DataFrame:
    """Every cell as stripped text, blank where empty, indexed by line number.

    The header is the first row that holds the `needed` columns, which is how title rows are
    passed and the separator or sheet is chosen.
    """
    try:
        header = _find_header(path, readings(path, encoding), {fold(name) for name in needed})
        blocks = list(_blocks(path, header))
    except (OSError, EOFError, pa.ArrowInvalid) as error:
        raise AuditError(f"Cannot read the table {path}: {error}") from error
    if not blocks:
        raise AuditError(f"{path} has a header but no rows.")
    return pd.concat(blocks)


def column(table: pd.DataFrame, name: str) -> pd.Series:
    """The column of that name, in any letter case."""
    names = list(table.columns)
    found = [i for i, other in enumerate(names) if other == name] or [
        i for i, other in enumerate(names) if fold(other) == fold(name)
    ]
    if not found:
        raise AuditError(
            f"The table has no column {name!r}.{suggestion(name, names)} "
            f"Its columns are {listing(names, 60)}."
        )
    if any(not table.iloc[:, i].equals(table.iloc[:, found[0]]) for i in found[1:]):
        raise AuditError(f"The table has {len(found)} columns called {name!r}. Rename all but one.")
    return table.iloc[:, found[0]]


def _find_header(path: Path, ways: list[Reading], needed: set[str]) -> Header:
    scored = [score for way in ways if (score := _best_header(way, needed))]
    if not scored:
        raise AuditError(f"{path} is empty.")
    scored.sort(key=lambda entry: entry[0], reverse=True)
    (found, width), header = scored[0]
    complete = [other for (count, _), other in scored if count == found == len(needed)]
    if needed and width > 1 and sum(other.names == header.names for other in complete) > 1:
        raise AuditError(f"{path} has several sheets with these columns. Keep one, or join them.")
    return header


def _best_header(reading: Reading, needed: set[str]) -> tuple[tuple[int, int], Header] | None:
    """The first row with the most needed names; without any, the first that fills the table."""
    lines: list[Line] = []
    try:
        lines.extend(islice(_filled(reading()), HEADER_WITHIN))
    except AuditError:
        # A wrong separator can trip over quotation marks. The right one reports it later.
        if not lines:
            raise
    if not lines:
        return None
    found = [len(needed.intersection(map(fold, row))) for _, row in lines]
    filled = [sum(map(bool, row)) for _, row in lines]
    usual = Counter(filled).most_common(1)[0][0]
    first = found.index(max(found)) if any(found) else [n >= usual for n in filled].index(True)
    return (found[first], filled[first]), Header(reading, *lines[first])


def _filled(lines: Iterator[Line]) -> Iterator[Line]:
    for number, row in lines:
        cells = [cell.strip() for cell in row]
        if any(cells):
            yield number, cells


def _blocks(path: Path, header: Header) -> Iterator[pd.DataFrame]:
    width = len(header.names)
    rows = (
        (number, row)
        for number, row in _filled(header.reading())
        if number > header.line and row != header.names
    )
    while block := list(islice(rows, ROWS_PER_BLOCK)):
        for number, row in block:
            if any(row[width:]):
                raise AuditError(
                    f"{path}, line {number}: {len(row)} cells under a header of {width}. "
                    "Put quotation marks around a cell that contains the separator."
                )
            row[:] = row[:width] + [""] * (width - len(row))
        numbers, cells = zip(*block, strict=True)
        frame = pd.DataFrame(list(cells), index=list(numbers), dtype="str")
        yield frame.set_axis(header.names, axis=1)
