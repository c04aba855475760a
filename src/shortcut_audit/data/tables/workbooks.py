"""The rows of an Excel workbook's sheets, as they show on the screen."""

import io
import re
import zipfile
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from shortcut_audit.core.errors import AuditError
from shortcut_audit.data.tables.lines import Line, Reading, as_text, require_within_limits

# A merged cell: its first row, its last row and its column, all counted from 1.
Merge = tuple[int, int, int]


def xlsx_sheets(path: Path) -> dict[str, Reading]:
    import openpyxl

    try:
        with zipfile.ZipFile(path) as archive:
            require_within_limits(path, bytes=sum(item.file_size for item in archive.infolist()))
            sheets = [name for name in archive.namelist() if name.startswith("xl/worksheets/")]
            merged = any(b"mergeCell " in archive.read(name) for name in sheets)
        # The fast reader does not know about merged cells.
        book = openpyxl.load_workbook(
            io.BytesIO(path.read_bytes()), read_only=not merged, data_only=True
        )
    except (KeyError, OSError, SyntaxError, ValueError, zipfile.BadZipFile) as error:
        raise AuditError(f"{path} is not an Excel workbook. Save it as .xlsx or .csv.") from error

    def lines(sheet: Any) -> Iterator[Line]:
        if not merged:
            sheet.reset_dimensions()  # Some writers state a wrong size, which would cut rows off.
        areas = sheet.merged_cells.ranges if merged else []
        rows = ([_as_shown(c.value, c.number_format) for c in row] for row in sheet.iter_rows())
        return _filled_down(rows, [(area.min_row, area.max_row, area.min_col) for area in areas])

    return {sheet.title: partial(lines, sheet) for sheet in book.worksheets}


def xls_sheets(path: Path) -> dict[str, Reading]:
    import xlrd

    try:
        book = xlrd.open_workbook(path, formatting_info=True, logfile=io.StringIO())
    except Exception as error:  # xlrd fails in many ways on what is not a plain workbook.
        raise AuditError(f"{path} is encrypted or damaged. Save it as .xlsx or .csv.") from error

    def shown(cell: Any) -> str:
        if cell.ctype == xlrd.XL_CELL_DATE:
            return as_text(xlrd.xldate_as_datetime(cell.value, book.datemode))
        if cell.ctype == xlrd.XL_CELL_ERROR:
            return xlrd.error_text_from_code[cell.value]
        value = bool(cell.value) if cell.ctype == xlrd.XL_CELL_BOOLEAN else cell.value
        return _as_shown(value, book.format_map[book.xf_list[cell.xf_index].format_key].format_str)

    def lines(sheet: Any) -> Iterator[Line]:
        rows = ([shown(cell) for cell in row] for row in sheet.get_rows())
        return _filled_down(
            rows, [(top + 1, end, left + 1) for top, end, left, _ in sheet.merged_cells]
        )

    return {sheet.name: partial(lines, sheet) for sheet in book.sheets()}


def _as_shown(value: object, number_format: str | None) -> str:
    """An identifier such as 007 may be the number 7 in the format 000."""
    padded = isinstance(value, int | float) and re.fullmatch("00+", number_format or "")
    return as_text(value).zfill(len(padded[0]) if padded else 0)


def _filled_down(rows: Iterable[list[str]], merges: Sequence[Merge]) -> Iterator[Line]:
    """A patient whose cell spans several rows is the patient of them all."""
    continued: dict[int, list[int]] = {}
    for first, last, column in merges:
        for number in range(first + 1, last + 1):
            continued.setdefault(number, []).append(column - 1)
    above: list[str] = []
    for number, row in enumerate(rows, start=1):
        for column in continued.get(number, []):
            row[column] = above[column]
        above = row
        yield number, row
