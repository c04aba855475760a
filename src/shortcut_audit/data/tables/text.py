"""The rows of a CSV or TSV file, zipped or not."""

import codecs
import csv
import gzip
import io
import logging
import re
from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import IO

from shortcut_audit.core.errors import AuditError
from shortcut_audit.data.tables.lines import Line, Reading, require_within_limits

SEPARATORS = ",;\t| "
BLOCK = 1 << 22
# How exports keep a spreadsheet from reading 007 as 7.
TEXT_FORMULA = re.compile(r'="([^"]*)"')
log = logging.getLogger(__name__)
csv.field_size_limit(BLOCK)


def separated(path: Path, encoding: str | None) -> dict[str, Reading]:
    """A reading for each separator."""
    _measure(path)
    encoding = encoding or _encoding_of(path)
    return {separator: partial(_lines, path, encoding, separator) for separator in SEPARATORS}


def _open(path: Path) -> IO[bytes]:
    with path.open("rb") as file:
        zipped = file.read(2) == b"\x1f\x8b"
    return io.BufferedReader(gzip.GzipFile(path)) if zipped else path.open("rb")


def _blocks(path: Path) -> Iterator[bytes]:
    with _open(path) as file:
        yield from iter(partial(file.read, BLOCK), b"")


def _measure(path: Path) -> None:
    require_within_limits(path, bytes=path.stat().st_size)
    size = rows = 0
    for block in _blocks(path):
        ends = block.count(b"\n") or block.count(b"\r")
        if not ends and len(block) == BLOCK:
            raise AuditError(f"{path} has a line of over {BLOCK:,} bytes. Is it a table?")
        size, rows = size + len(block), rows + ends
        require_within_limits(path, bytes=size, rows=rows - 1)


def _encoding_of(path: Path) -> str:
    start = next(_blocks(path), b"")
    if start.startswith((codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE)):
        return "utf-32"
    if start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return "utf-16"
    if start.count(0) > len(start) / 4:
        return "utf-16-le" if start[1::2].count(0) > start[::2].count(0) else "utf-16-be"
    try:
        for _ in codecs.iterdecode(_blocks(path), "utf-8"):
            pass
    except UnicodeDecodeError:
        if start.startswith(codecs.BOM_UTF8):
            return "utf-8"  # Reading it will fail, as it should: the file mixes encodings.
        log.warning(
            "%s is not UTF-8 and is read as Windows-1252. If its letters look wrong, set "
            "dataset.encoding.",
            path.name,
        )
        return "cp1252"
    return "utf-8"


def _lines(path: Path, encoding: str, separator: str) -> Iterator[Line]:
    record: list[str] = []

    def cleaned(file: Iterable[str]) -> Iterator[str]:
        for line in file:
            # Files that were joined end to end carry a byte-order mark at each seam.
            record.append(line.lstrip("\ufeff").rstrip("\x1a\0"))
            yield record[-1]

    number = 1
    try:
        with io.TextIOWrapper(_open(path), encoding=encoding, newline="") as file:
            for row in csv.reader(cleaned(file), delimiter=separator, skipinitialspace=True):
                if len(record) > 1:
                    # A quotation mark that is left open would swallow the rows below it.
                    next(
                        csv.reader(record, delimiter=separator, skipinitialspace=True, strict=True)
                    )
                    _require_own_lines(path, number, row, record[1:], separator)
                if '="' in record[0]:
                    row = [m[1] if (m := TEXT_FORMULA.fullmatch(cell)) else cell for cell in row]
                yield number, row
                number += 1
                record.clear()
    except (UnicodeError, LookupError) as error:
        raise AuditError(
            f"{path} cannot be read as {encoding} text ({error}). "
            "Set dataset.encoding, or save the file as UTF-8."
        ) from error
    except csv.Error as error:
        raise AuditError(
            f"{path}, row {number}: a quotation mark opens a cell and does not close it ({error})."
        ) from error


def _require_own_lines(
    path: Path, number: int, row: list[str], further: list[str], separator: str
) -> None:
    """Two stray quotation marks make one valid cell of all the rows between them."""
    for cells in (line.split(separator) for line in further):
        if len(cells) == len(row) > 1 and _shape(cells[0]) == _shape(row[0]) != "":
            raise AuditError(
                f"{path}, row {number}: a quotation mark opens a cell that swallows the next "
                f"{len(further):,} line(s), which look like rows. Remove the mark, or, if they do "
                "belong to the cell, save the table as .xlsx."
            )


def _shape(cell: str) -> str:
    return re.sub(r"\d+", "0", re.sub(r"[^\W\d]+", "a", cell.strip()))
