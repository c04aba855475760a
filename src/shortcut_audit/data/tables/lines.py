"""Turns workbooks, Parquet files and NumPy archives into numbered rows of text, within limits."""

import datetime
import io
import json
import re
import zipfile
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from shortcut_audit.core.errors import AuditError
from shortcut_audit.data.images.containers import member_names

Line = tuple[int, list[str]]
# One way to read a file: a sheet, or a separator.
Reading = Callable[[], Iterator[Line]]
LIMITS = {"rows": 20_000_000, "columns": 20_000, "cells": 1_000_000_000, "bytes": 4_000_000_000}
# A merged cell: its first row, its last row and its column, all counted from 1.
Merge = tuple[int, int, int]
SPLIT = re.compile(r"(?i)(?:^|_)(train|validation|valid|val|test)(?:_|$|(?-i:(?=[A-Z])))")


def require_within_limits(path: Path, **sizes: int) -> None:
    for unit, size in sizes.items():
        if size > LIMITS[unit]:
            raise AuditError(
                f"{path} is too large: a table may unpack to {LIMITS[unit]:,} {unit}. "
                "Save the rows and columns that the study needs as a table of their own."
            )


def numbered(header: list[str], rows: Iterable[list[str]]) -> Iterator[Line]:
    """Numbers the header and the rows as a spreadsheet would."""
    return enumerate(chain([header], rows), start=1)


def shape_of(cell: str) -> str:
    """What the cells of a column have in common: `a0.a` for `scan12.png`."""
    return re.sub(r"\d+", "0", re.sub(r"[^\W\d]+", "a", cell.strip()))


def as_text(value: object) -> str:
    if value is None or value != value:
        return ""
    if isinstance(value, float) and value.is_integer():
        # A longer number has lost digits, and must not pass for an exact identifier.
        return str(int(value)) if abs(value) < 2**53 else f"{value:.14E}"
    if isinstance(value, datetime.datetime) and value.time() == datetime.time():
        return value.date().isoformat()
    return value.decode(errors="replace") if isinstance(value, bytes) else str(value)


def xlsx_sheets(path: Path) -> dict[str, Reading]:
    import openpyxl

    try:
        with zipfile.ZipFile(path) as archive:
            require_within_limits(path, bytes=sum(item.file_size for item in archive.infolist()))
            sheets = [name for name in archive.namelist() if name.startswith("xl/worksheets/")]
            merged = any(b"mergeCell " in archive.read(name) for name in sheets)
        # The fast reader does not know about merged cells.
        content = io.BytesIO(path.read_bytes())
        book = openpyxl.load_workbook(content, read_only=not merged, data_only=True)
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
        merges = [(top + 1, end, left + 1) for top, end, left, _ in sheet.merged_cells]
        return _filled_down(rows, merges)

    return {sheet.name: partial(lines, sheet) for sheet in book.sheets()}


def _as_shown(value: object, number_format: str | None) -> str:
    """An identifier such as 007 may be the number 7 in the format 000."""
    padded = isinstance(value, int | float) and re.fullmatch("00+", number_format or "")
    return as_text(value).zfill(len(padded[0]) if padded else 0)


def _filled_down(rows: Iterable[list[str]], merges: Sequence[Merge]) -> Iterator[Line]:
    """A patient whose cell spans several rows is the patient of them all."""
    continued = defaultdict(list)
    for first, last, column in merges:
        for number in range(first + 1, last + 1):
            continued[number].append(column - 1)
    above: list[str] = []
    for number, row in enumerate(rows, start=1):
        for column in continued.get(number, []):
            row[column] = above[column]
        above = row
        yield number, row


def parquet_lines(path: Path) -> Iterator[Line]:
    table = pq.ParquetFile(path)
    layout, schema = table.metadata, table.schema_arrow
    require_within_limits(path, rows=layout.num_rows, cells=layout.num_rows * layout.num_columns)
    first = next(table.iter_batches(batch_size=16), None)
    images = [n for n in schema.names if first and any(map(_is_image, first[n].to_pylist()))]
    others = [name for name in schema.names if name not in images]
    if not images:
        groups = map(layout.row_group, range(layout.num_row_groups))
        require_within_limits(path, bytes=sum(group.total_byte_size for group in groups))
    members, labels = [member_names(path, n, layout.num_rows) for n in images], _class_names(schema)

    def rows() -> Iterator[list[str]]:
        for batch in table.iter_batches(batch_size=10_000, columns=others):
            cells = (_cells(batch[name].to_pylist(), labels.get(name, {})) for name in others)
            yield from map(list, zip(*cells, strict=True))

    full_rows = ([*(names[n] for names in members), *row] for n, row in enumerate(rows()))
    return numbered([*images, *others], full_rows)


def _is_image(cell: Any) -> bool:
    """Bytes may also be text. Text holds no zero byte, while the start of an image file does."""
    if isinstance(cell, dict):
        return bool(cell.get("bytes"))
    return isinstance(cell, bytes) and (b"\0" in cell[:256] or cell.startswith((b"P5\n", b"P6\n")))


def _class_names(schema: pa.Schema) -> dict[str, dict[str, str]]:
    """Hugging Face's datasets store a label's number, and its names in the schema."""
    metadata = json.loads((schema.metadata or {}).get(b"huggingface", "{}"))
    features = metadata.get("info", {}).get("features", {})
    labels = {
        name: feature.get("feature", feature)
        for name, feature in features.items()
        if isinstance(feature, dict)
    }
    return {
        column: {str(number): name for number, name in enumerate(label["names"])} | {"-1": ""}
        for column, label in labels.items()
        if "names" in label
    }


def _cells(values: list[Any], names: dict[str, str]) -> list[str]:
    def text(value: Any) -> str:
        if names and isinstance(value, list):
            return str(list(map(text, value)))
        # An image that is stored by its path alone is that path.
        plain = as_text(value["path"] if isinstance(value, dict) and "path" in value else value)
        return names.get(plain, plain)

    return list(map(text, values))


def npz_lines(path: Path) -> Iterator[Line]:
    """`train_images` gives the column `image`, in the rows whose `split` is `train`."""
    splits: dict[str, dict[str, list[str]]] = defaultdict(dict)
    try:
        with np.load(path) as arrays:
            for key in arrays.files:
                name = re.sub("^(image|label)s$", r"\1", SPLIT.sub("", key))
                split = match[1] if (match := SPLIT.search(key)) else ""
                splits[split] |= _array_columns(path, arrays, key, name)
        parts = [_split_table(columns, split) for split, columns in splits.items()]
        table = pd.concat(parts).fillna("")
    except (ValueError, zipfile.BadZipFile) as error:
        raise AuditError(
            f"{path} is no archive of plain NumPy arrays with a row for each image ({error}). "
            "Save the images and the labels alone, with numpy.savez."
        ) from error
    return numbered(list(table.columns), table.to_numpy().tolist())


def _split_table(columns: dict[str, list[str]], split: str) -> pd.DataFrame:
    """Shorter arrays, such as the names of the classes, describe no image."""
    count = max(map(len, columns.values()), default=0)
    table = pd.DataFrame({name: cells for name, cells in columns.items() if len(cells) == count})
    return table.assign(split=split) if split else table


def _array_columns(
    path: Path, arrays: np.lib.npyio.NpzFile, key: str, name: str
) -> dict[str, list[str]]:
    with arrays.zip.open(f"{key}.npy") as file:  # type: ignore[union-attr]
        np.lib.format.read_magic(file)
        shape, _, _ = np.lib.format.read_array_header_1_0(file)
    if len(shape) > 4 or (len(shape) == 4 and not {shape[1], shape[3]} & {1, 3, 4}):
        raise AuditError(f"{path} holds volumes in {key!r}. Save a grey or RGB slice of each.")
    if len(shape) > 2:
        return {name: member_names(path, key, shape[0])}
    values = arrays[key].reshape(shape[0], -1).T.tolist() if shape and shape[0] else []
    names = [name] if len(values) == 1 else [f"{name}_{n}" for n in range(len(values))]
    return {column: list(map(as_text, cells)) for column, cells in zip(names, values, strict=True)}
