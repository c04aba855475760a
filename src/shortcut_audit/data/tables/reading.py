"""Reads a table as text, from below a file's header or from a user's own reader."""

import hashlib
import zlib
from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import islice
from pathlib import Path

import pandas as pd
import pyarrow as pa

from shortcut_audit.core.errors import AuditError, listing, suggestion
from shortcut_audit.core.text import fold
from shortcut_audit.core.user_code.functions import users_function
from shortcut_audit.data.images.picture import image_suffix
from shortcut_audit.data.tables.lines import (
    Line,
    Reading,
    as_text,
    npz_lines,
    parquet_lines,
    require_within_limits,
    shape_of,
    xls_sheets,
    xlsx_sheets,
)
from shortcut_audit.data.tables.text import json_lines, separated

HEADER_WITHIN = 100
CELLS_PER_BLOCK = 500_000
INVISIBLE = " \0\t\r\n\xa0\u200b\u200e\u200f\u202f\u3000\ufeff"


@dataclass(frozen=True)
class Header:
    reading: Reading
    row: int
    names: list[str]
    matched: int  # How many of the needed names the header holds.

    @property
    def rank(self) -> tuple[int, int]:
        return self.matched, sum(map(bool, self.names))


def read_metadata(
    path: Path, needed: Collection[str] = (), encoding: str | None = None, sheet: str | None = None
) -> pd.DataFrame:
    """Reads each cell as stripped text, blank where empty, indexed by its row in a spreadsheet.

    The header is the first row that holds the `needed` columns. This rule skips title rows, and
    chooses the separator or the sheet.
    """
    try:
        blocks = list(_blocks(path, _find_header(path, set(map(fold, needed)), encoding, sheet)))
    except (OSError, EOFError, SyntaxError, zlib.error, pa.ArrowInvalid) as error:
        raise AuditError(f"The table {path} is damaged or cannot be opened: {error}") from error
    if not blocks:
        raise AuditError(f"{path} has a header but no rows.")
    return pd.concat(blocks)


def _find_header(path: Path, needed: set[str], encoding: str | None, sheet: str | None) -> Header:
    with path.open("rb") as file:
        magic = file.read(4)
    workbook = {b"PK\x03\x04": xlsx_sheets, b"\xd0\xcf\x11\xe0": xls_sheets}.get(magic)
    if path.suffix == ".npz" or magic == b"PAR1" or {".jsonl", ".ndjson"} & set(path.suffixes):
        reading = {b"PAR1": parquet_lines, b"PK\x03\x04": npz_lines}.get(magic)
        chosen_reading = partial(reading, path) if reading else partial(json_lines, path, encoding)
        return Header(chosen_reading, *next(chosen_reading()), len(needed))
    readings = _chosen(path, workbook(path), sheet) if workbook else separated(path, encoding)
    headers, errors = {}, []
    for name, candidate in readings.items():
        try:
            if header := _best_header(candidate, needed):
                headers[name] = header
        except AuditError as error:
            errors.append(error)
    if not headers:
        raise errors[0] if errors else AuditError(f"{path} is empty.")
    if not workbook and any(h.rank[1] > 1 for name, h in headers.items() if name != " "):
        headers.pop(" ", None)  # Spaces separate columns only where nothing else does.
    best = max(headers.values(), key=lambda header: header.rank)
    rivals = [name for name, header in headers.items() if header.matched == best.matched > 0]
    if workbook and len(rivals) > 1:
        raise AuditError(
            f"The sheets {listing(rivals)} of {path} all have the study's columns. "
            "Name one in dataset.sheet."
        )
    _require_no_lost_row(path, best)
    return best


def _require_no_lost_row(path: Path, header: Header) -> None:
    """A sample in or above the header's row would be taken for names, or for a title."""
    lines = list(islice(_filled(header.reading()), HEADER_WITHIN))
    below = [row for number, row in lines if number > header.row and row != header.names]
    shapes = {(place, shape_of(cell)) for row in below for place, cell in enumerate(row)}
    files = {(place, image_suffix(cell)) for row in below for place, cell in enumerate(row)}
    files = {(place, suffix) for place, suffix in files if suffix}
    fewest = min((sum(map(bool, row)) for row in below), default=0)
    for number, row in (line for line in lines if line[0] < header.row + (not header.matched)):
        cells = {(place, shape_of(cell)) for place, cell in enumerate(row) if cell}
        has_number = any("0" in shape for _, shape in cells)
        names_a_file = not files.isdisjoint(enumerate(map(image_suffix, row)))
        if names_a_file or (has_number and len(cells) >= max(2, fewest) and cells <= shapes):
            raise AuditError(
                f"{path}, row {number}: this looks like a sample, and no header stands above it. "
                "Put the names of the columns into the first row."
            )


def _chosen(path: Path, sheets: dict[str, Reading], sheet: str | None) -> dict[str, Reading]:
    chosen = {name: sheets[name] for name in sheets if fold(name) == fold(sheet or name)}
    if sheet and not chosen:
        raise AuditError(
            f"{path} has no sheet {sheet!r}.{suggestion(sheet, sheets)} It has {listing(sheets)}."
        )
    return chosen


def _best_header(reading: Reading, needed: set[str]) -> Header | None:
    """Picks the first row with the most needed names.

    If no row has a needed name, it picks the first row that fills the table's width.
    """
    lines: list[Line] = []
    try:
        lines.extend(islice(_filled(reading()), HEADER_WITHIN))
    except AuditError:
        # A wrong separator can trip over quotation marks. With the right separator, the error is
        # reported later.
        if not lines:
            raise
    if not lines:
        return None
    matched = [len(needed.intersection(map(fold, row))) for _, row in lines]
    filled = [sum(map(bool, row)) for _, row in lines]
    usual = Counter(filled).most_common(1)[0][0]
    is_wide = [n >= usual - (n > 1) for n in filled]
    first = matched.index(max(matched)) if any(matched) else is_wide.index(True)
    return Header(reading, *lines[first], matched[first])


def _filled(lines: Iterator[Line]) -> Iterator[Line]:
    for number, row in lines:
        cells = [cell.strip(INVISIBLE) for cell in row]
        if any(cells):
            yield number, cells


def _blocks(path: Path, header: Header) -> Iterator[pd.DataFrame]:
    width = len(header.names)
    require_within_limits(path, columns=width)
    rows = (
        (number, row)
        for number, row in _filled(header.reading())
        if number > header.row and row != header.names
    )
    overlong, count, names = [], 0, set(header.names)
    while block := list(islice(rows, CELLS_PER_BLOCK // width)):
        count += len(block)
        require_within_limits(path, rows=count, cells=count * width)
        for number, row in block:
            if row[0] in names and set(row) == names:
                raise AuditError(
                    f"{path}, row {number}: the header stands here again, with its columns in "
                    "another order. Give all rows one order, or save each part as its own table."
                )
            if len(row) != width:
                overlong += [number] if any(row[width:]) else []
                row[:] = row[:width] + [""] * (width - len(row))
        numbers, cells = zip(*block, strict=True)
        frame = pd.DataFrame(list(cells), index=list(numbers), dtype="str")
        yield frame.set_axis(header.names, axis=1)
    if overlong:
        raise AuditError(
            f"{path}, row {listing(overlong, quote=False)}: more cells than the {width} of the "
            "header. Put quotation marks around a cell that holds the separator, such as a "
            "number with a decimal comma."
        )


def custom_table(reader: str, root: Path) -> pd.DataFrame:
    """Returns the reader's table as `read_metadata` would: cells as text, rows numbered from 2."""
    read = users_function(reader)
    try:
        table = read(root.absolute())
    except Exception as error:  # It is the user's code.
        raise AuditError(
            f"The reader {reader} failed with {error!r}. It takes dataset.root as a Path, and "
            "returns a pandas DataFrame."
        ) from error
    if not isinstance(table, pd.DataFrame) or table.empty:
        raise AuditError(f"The reader {reader} must return a DataFrame with a row for each image.")
    table = table.reset_index(drop=not any(table.index.names)).astype(object)
    cells = table.where(table.notna(), None).map(_cell_text)
    cells.index += 2
    return cells.astype("str").rename(columns=lambda name: str(name).strip())


def table_digest(reader: str, root: Path) -> str:
    """We cannot know which files or databases a reader opens, so what it returns is watched."""
    return hashlib.sha256(custom_table(reader, root).to_csv().encode()).hexdigest()


def _cell_text(cell: object) -> str:
    return as_text(cell.tolist() if hasattr(cell, "tolist") else cell).strip()
