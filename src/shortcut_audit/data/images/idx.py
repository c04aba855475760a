"""MNIST's IDX files, each of which holds many images."""

import gzip
import math
import zlib
from functools import lru_cache
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from shortcut_audit.core.errors import AuditError

UNSIGNED_BYTES = b"\0\0\x08"


def read_idx(path: Path, dimensions: int) -> NDArray[np.uint8]:
    return _read(path, dimensions, path.stat().st_mtime_ns)


@lru_cache(maxsize=4)
def _read(path: Path, dimensions: int, mtime_ns: int) -> NDArray[np.uint8]:
    try:
        content = path.read_bytes()
        # Browsers unzip a download and keep its name, so the name does not show the compression.
        content = gzip.decompress(content) if content.startswith(b"\x1f\x8b") else content
    except (OSError, EOFError, zlib.error) as error:
        raise AuditError(f"{path} is damaged ({error}). Download it again.") from error
    start = 4 + 4 * dimensions
    shape = [int.from_bytes(content[at : at + 4], "big") for at in range(4, start, 4)]
    if content[:4] != UNSIGNED_BYTES + bytes([dimensions]) or len(content) != start + math.prod(
        shape
    ):
        raise AuditError(f"{path} is cut short, or is no IDX file of bytes. Download it again.")
    return np.frombuffer(content, np.uint8, offset=start).reshape(shape)
