"""The rows of a CSV, Excel or Parquet file, as lists of text with their line numbers."""

import codecs
import csv
import datetime
import gzip
import io
import logging
import re
import zipfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import IO

import pyarrow.parquet as pq

from shortcut_audit.core.errors import AuditError

Line = tuple[int, list[str]]
Reading = Callable[[], Iterator[Line]]
SEPARATORS = ",;\t|"
log = logging.getLogger(__name__)


def readings(path: Path, encoding: str | None = None) -> list[Reading]:
    """The ways to read a file: one a sheet, or one a separator. The header decides among them."""
    with path.open("rb") as file:
        magic = file.read(4)
    if magic == b"PAR1":
        return [partial(_parquet_lines, path)]
    if magic == b"PK\x03\x04":
        return _sheets(path)
    if magic == b"\xd0\xcf\x11\xe0":
        raise AuditError(f"{path} is an old or encrypted Excel file. Save it as .xlsx or .csv.")
    encoding = encoding or _encoding_of(path)
    return [partial(_text_lines, path, encoding, separator) for separator in SEPARATORS]


def as_text(value: object) -> str:
    if value is None or value != value:
        return ""
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    if isinstance(value, datetime.datetime) and value.time() == datetime.time():
        return value.date().isoformat()
    return str(value)


def _parquet_lines(path: Path) -> Iterator[Line]:
    table = pq.ParquetFile(path)
    yield 1, table.schema_arrow.names
    number = 1
    for batch in table.iter_batches():
        for row in zip(*(column.to_pylist() for column in batch.columns), strict=True):
            number += 1
            yield number, [as_text(value) for value in row]


def _sheets(path: Path) -> list[Reading]:
    import openpyxl

    try:
        book = openpyxl.load_workbook(io.BytesIO(path.read_bytes()), read_only=True, data_only=True)
    except (KeyError, OSError, zipfile.BadZipFile) as error:
        raise AuditError(f"{path} is not an .xlsx workbook. Save it as .xlsx or .csv.") from error

    def lines(name: str) -> Iterator[Line]:
        sheet = book[name]
        sheet.reset_dimensions()  # Some writers state a wrong size, which would cut rows off.
        for number, row in enumerate(sheet.iter_rows(), start=1):
            yield number, [_as_shown(cell.value, cell.number_format) for cell in row]

    return [partial(lines, sheet.title) for sheet in book.worksheets]


def _as_shown(value: object, number_format: str | None) -> str:
    """An identifier such as 007 may be the number 7 in the format 000."""
    padded = isinstance(value, int | float) and re.fullmatch("00+", number_format or "")
    return as_text(value).zfill(len(padded[0]) if padded else 0)


def _open(path: Path) -> IO[bytes]:
    with path.open("rb") as file:
        zipped = file.read(2) == b"\x1f\x8b"
    return io.BufferedReader(gzip.GzipFile(path)) if zipped else path.open("rb")


def _encoding_of(path: Path) -> str:
    with _open(path) as file:
        block = file.read(1 << 20)
        if block.startswith((codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE)):
            return "utf-32"
        if block.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
            return "utf-16"
        if block.count(0) > len(block) / 4:
            return "utf-16-le" if block[1::2].count(0) > block[::2].count(0) else "utf-16-be"
        decoder = codecs.getincrementaldecoder("utf-8")()
        try:
            while block:
                decoder.decode(block)
                block = file.read(1 << 20)
        except UnicodeDecodeError:
            log.warning(
                "%s is not UTF-8 and is read as Windows-1252. If its letters look wrong, "
                "set dataset.encoding.",
                path.name,
            )
            return "cp1252"
    return "utf-8"


def _text_lines(path: Path, encoding: str, separator: str) -> Iterator[Line]:
    try:
        with io.TextIOWrapper(_open(path), encoding=encoding, newline="") as file:
            # Files that were joined end to end carry a byte-order mark at each seam.
            lines = (line.lstrip("\ufeff").rstrip("\x1a") for line in file)
            reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
            number = 1
            for row in reader:
                if reader.line_num > number and _swallowed_rows(row, separator):
                    raise csv.Error("a quotation mark opens a cell and is not closed")
                yield number, row
                number = reader.line_num + 1
    except (UnicodeError, LookupError) as error:
        raise AuditError(
            f"{path} cannot be read as {encoding} text ({error}). "
            "Set dataset.encoding, or save the file as UTF-8."
        ) from error
    except csv.Error as error:
        raise AuditError(f"{path}, line {number}: {error}. Check its quotation marks.") from error


def _swallowed_rows(row: list[str], separator: str) -> bool:
    """Whether a cell's line breaks are really the ends of rows."""
    # A closed cell ends before its line does; an open one runs to the end of the file.
    return row[-1].endswith(("\n", "\r")) and separator in row[-1]
