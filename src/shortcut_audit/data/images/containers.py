"""Files that hold many images, each named `<file>#<number>` or `<file>#<name>-<number>`."""

import gzip
import math
import re
import zlib
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow.parquet as pq
from numpy.typing import NDArray

from shortcut_audit.core.errors import AuditError

MEMBER = re.compile(r"(.+(?:idx3-ubyte(?:\.gz)?|\.npz|\.parquet))#(?:(.+)-)?(\d+)")
IDX_OF_BYTES = b"\0\0\x08"


def file_of(path: str) -> str:
    return member[1] if "#" in path and (member := MEMBER.fullmatch(path)) else path


def member_names(file: Path, name: str, count: int) -> list[str]:
    return [f"{file.absolute()}#{name}-{number}" for number in range(count)]


def unpacked(file: Path, name: str | None, number: int) -> bytes | NDArray[np.number]:
    """Returns an image file's bytes, or its H x W or H x W x C values.

    Raises LookupError if the file has no such image.
    """
    if not name:
        return read_idx(file, 3)[number]
    version = file, file.stat().st_mtime_ns
    if file.suffix == ".npz":
        values = _array(*version, name)[number]
        values = values * np.uint8(255) if values.dtype == bool else values
        return np.moveaxis(values, 0, -1) if values.ndim == 3 and len(values) <= 4 else values
    starts = _row_groups(*version)
    group = int(np.searchsorted(starts, number, side="right")) - 1
    cell = _column(*version, name, group)[number - int(starts[group])].as_py()
    return (cell["bytes"] if isinstance(cell, dict) else cell) or b""


@lru_cache(maxsize=1)
def _array(file: Path, mtime_ns: int, name: str) -> NDArray[np.number]:
    with np.load(file) as arrays:
        return arrays[name]


@lru_cache(maxsize=64)
def _row_groups(file: Path, mtime_ns: int) -> NDArray[np.int64]:
    layout = pq.read_metadata(file)
    return np.cumsum([0, *(layout.row_group(n).num_rows for n in range(layout.num_row_groups - 1))])


@lru_cache(maxsize=2)
def _column(file: Path, mtime_ns: int, name: str, group: int) -> Any:
    return pq.ParquetFile(file).read_row_group(group, [name], use_threads=False)[name]


def read_idx(path: Path, dimensions: int) -> NDArray[np.uint8]:
    """Reads one of MNIST's IDX files."""
    return _idx(path, path.stat().st_mtime_ns, dimensions)


@lru_cache(maxsize=4)
def _idx(path: Path, mtime_ns: int, dimensions: int) -> NDArray[np.uint8]:
    try:
        content = path.read_bytes()
        # Browsers unzip a download and keep its name, so the name does not show the compression.
        content = gzip.decompress(content) if content.startswith(b"\x1f\x8b") else content
    except (OSError, EOFError, zlib.error) as error:
        raise AuditError(f"{path} is damaged ({error}). Download it again.") from error
    start = 4 + 4 * dimensions
    shape = [int.from_bytes(content[at : at + 4], "big") for at in range(4, start, 4)]
    size = math.prod(shape)
    if content[:4] != bytes([*IDX_OF_BYTES, dimensions]) or len(content) != start + size:
        raise AuditError(f"{path} is cut short, or is no IDX file of bytes. Download it again.")
    return np.frombuffer(content, np.uint8, offset=start).reshape(shape)
