"""The rows of a CSV, TSV or JSON Lines file, zipped or not."""

import csv
import gzip
import io
import json
import re
from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import IO

from charset_normalizer import from_bytes

from shortcut_audit.core.errors import AuditError
from shortcut_audit.data.images.picture import image_suffix
from shortcut_audit.data.tables.lines import Line, Reading, as_text, require_within_limits, shape_of

SEPARATORS = ",;\t| "
# If it may choose among all encodings, the detector misreads most Western files.
ENCODINGS = ["ascii", "utf_8", "utf_16", "utf_16_le", "utf_16_be", "utf_32", "cp1252"]
# Read as Windows-1252, these bytes could split or merge labels and patients. They are a letter in
# UTF-8, or a word in another script.
NOT_WESTERN = re.compile(rb"[\xc2-\xc5\xe2][\x80-\xbf]|([\x80-\xff])(?!\1{3})[\x80-\xff]{3}")
BLOCK = 1 << 22
# Exports use this formula to keep a spreadsheet from reading 007 as 7.
TEXT_FORMULA = re.compile(r'="([^"]*)"')
csv.field_size_limit(BLOCK)


def separated(path: Path, encoding: str | None) -> dict[str, Reading]:
    """Returns a reading for each separator."""
    _require_readable_size(path)
    encoding = encoding or _encoding_of(path)
    return {separator: partial(_lines, path, encoding, separator) for separator in SEPARATORS}


def _open(path: Path) -> IO[bytes]:
    with path.open("rb") as file:
        zipped = file.read(2) == b"\x1f\x8b"
    return io.BufferedReader(gzip.GzipFile(path)) if zipped else path.open("rb")


def _blocks(path: Path) -> Iterator[bytes]:
    with _open(path) as file:
        yield from iter(partial(file.read, BLOCK), b"")


def _require_readable_size(path: Path) -> None:
    require_within_limits(path, bytes=path.stat().st_size)
    size = rows = 0
    for block in _blocks(path):
        ends = block.count(b"\n") or block.count(b"\r")
        if not ends and len(block) == BLOCK:
            raise AuditError(f"{path} has a line of over {BLOCK:,} bytes. Is it a table?")
        size, rows = size + len(block), rows + ends
        require_within_limits(path, bytes=size, rows=rows - 1)


def _encoding_of(path: Path) -> str:
    with _open(path) as file:
        detected = from_bytes(content := file.read(), cp_isolation=ENCODINGS, threshold=1e9).best()
    if detected and detected.encoding == "cp1252" and (odd := NOT_WESTERN.search(content)):
        line = content.count(b"\n", 0, odd.start()) + 1
        raise AuditError(
            f"{path} is not UTF-8, and line {line} is no Windows-1252 text. Is the file joined "
            "from two encodings? Save it all as UTF-8, or set its `encoding`."
        )
    return detected.encoding if detected else "utf-8"


def json_lines(path: Path, encoding: str | None) -> Iterator[Line]:
    _require_readable_size(path)
    try:
        with io.TextIOWrapper(_open(path), encoding=encoding or "utf-8-sig") as file:
            records = [dict(json.loads(line)) for line in file if line.strip()]
    except (ValueError, TypeError, LookupError) as error:
        raise AuditError(
            f"{path} is not JSON Lines ({error}). Write one object per line."
        ) from error
    names = list(dict.fromkeys(key for record in records for key in record))
    # The header has no line of its own.
    yield 0, names
    for number, record in enumerate(records, start=1):
        yield number, [as_text(record.get(key)) for key in names]


def _lines(path: Path, encoding: str, separator: str) -> Iterator[Line]:
    record: list[str] = []
    parse = partial(csv.reader, delimiter=separator, skipinitialspace=True)

    def cleaned(file: Iterable[str]) -> Iterator[str]:
        for line in file:
            # Files that were joined end to end carry a byte-order mark at each seam.
            record.append(line.lstrip("\ufeff").rstrip("\x1a\0"))
            yield record[-1]

    number = 1
    try:
        with io.TextIOWrapper(_open(path), encoding=encoding, newline="") as file:
            for row in parse(cleaned(file)):
                if len(record) > 1:
                    # A quotation mark that is left open would swallow the rows below it.
                    next(parse(record, strict=True))
                    _require_no_swallowed_rows(path, number, row, record, separator)
                if '="' in record[0]:
                    row = [m[1] if (m := TEXT_FORMULA.fullmatch(cell)) else cell for cell in row]
                yield number, row
                number += 1
                record.clear()
    except (UnicodeError, LookupError) as error:
        raise AuditError(
            f"{path} cannot be read as {encoding} text ({error}). "
            "Set its `encoding`, or save the file as UTF-8."
        ) from error
    except csv.Error as error:
        raise AuditError(
            f"{path}, row {number}: a quotation mark opens a cell and does not close it ({error})."
        ) from error


def _require_no_swallowed_rows(
    path: Path, number: int, row: list[str], lines: list[str], separator: str
) -> None:
    """Two stray quotation marks make one valid cell of all the rows between them."""
    first, *further = (line.split(separator) for line in lines)

    def form(cells: list[str]) -> tuple[str, bool]:
        """Prose has a space after its comma, where the rows of most files have none."""
        start = cells[0].lstrip('"')
        return image_suffix(start) or shape_of(start), "".join(cells[1:2]).startswith(" ")

    alike = sum(len(cells) == len(row) and form(cells) == form(first) for cells in further)
    if len(first) >= len(row) > 1 and form(first)[0] and alike >= len(further) / 2:
        raise AuditError(
            f"{path}, row {number}: a quotation mark opens a cell that swallows the next "
            f"{len(further):,} line(s), which look like rows. Remove the mark, or, if they do "
            "belong to the cell, save the table as .xlsx."
        )
