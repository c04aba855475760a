"""What decoding one file gives, or why it gives nothing."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

MAX_PIXELS = 150_000_000
TOO_LARGE = f"over the limit of {MAX_PIXELS:,} pixels"
DAMAGED = "truncated or damaged image"


class UnreadableError(Exception):
    """The message is the reason that `excluded.parquet` gives."""


@dataclass(frozen=True)
class Picture:
    pixels: NDArray[np.uint8]  # C x H x W
    # The bits in use, where they had to be inferred from the values; else 0.
    bit_depth: int = 0


def require_within_limit(pixels: int) -> None:
    """Called on the header, before any memory is taken."""
    if pixels > MAX_PIXELS:
        raise UnreadableError(TOO_LARGE)


def is_dicom(start: bytes) -> bool:
    # Old files lack the preamble, and start with a tag of group 2 or 8.
    return start[128:132] == b"DICM" or start[:2] in (b"\x02\0", b"\x08\0", b"\0\x08")
