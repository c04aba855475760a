"""The memory-mapped array that holds all of a study's images.

Training from it is many times as fast as from a `DataLoader` over the files.
"""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shortcut_audit.core.files import atomic


def open_images(path: Path) -> NDArray[np.uint8]:
    return np.load(path, mmap_mode="r")


def write_images(
    blocks: Iterator[NDArray[Any]], shape: tuple[int, ...], destination: Path, dtype: str = "|u1"
) -> None:
    """Stream blocks of images into a .npy file, so that they are never all in memory."""
    with atomic(destination) as scratch, scratch.open("wb") as file:
        header = {"descr": dtype, "fortran_order": False, "shape": shape}
        np.lib.format.write_array_header_1_0(file, header)
        for block in blocks:
            file.write(np.broadcast_to(block, (len(block), *shape[1:])).tobytes())
