"""What all kinds of table file become: numbered rows of text, within stated limits."""

import datetime
import re
from collections.abc import Callable, Iterable, Iterator
from itertools import chain
from pathlib import Path

from shortcut_audit.core.errors import AuditError

Line = tuple[int, list[str]]
# One way to read a file: a sheet, or a separator.
Reading = Callable[[], Iterator[Line]]
LIMITS = {"rows": 20_000_000, "columns": 20_000, "cells": 1_000_000_000, "bytes": 4_000_000_000}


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
