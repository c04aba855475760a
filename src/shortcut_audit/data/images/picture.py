"""What an image file is, and why decoding one may give nothing."""

import math
import re

import numpy as np
import simplejpeg
from numpy.typing import NDArray

IMAGE_SUFFIXES = frozenset(
    {".png", ".jpg", ".jpeg", ".jfif", ".tif", ".tiff", ".bmp", ".gif", ".webp", ".avif"}
    | {".jp2", ".j2k", ".pgm", ".ppm", ".pnm", ".dcm", ".dicom", ".ima"}
)
NIFTI = (".nii", ".nii.gz")
MAX_PIXELS = 150_000_000
# As floats, this many voxels fill 2 GB.
MAX_VOXELS = 2**29
TOO_LARGE = f"over the limit of {MAX_PIXELS:,} pixels"
DAMAGED = "truncated or damaged image"
# The warnings of libjpeg that mean lost pixels. Sound files may end in spare bytes.
LOST_PIXELS = re.compile(
    r"(?i)premature end|bad \w+ code|instead of RST|extraneous bytes before marker 0xd[0-7]"
)
END_MARKER = b"\xff\xd9"


class UnreadableError(Exception):
    """The message is the reason that `excluded.parquet` gives."""


def require_within_limit(pixels: int) -> None:
    """Checks the size that the header states, before any memory is taken."""
    if pixels > MAX_PIXELS:
        raise UnreadableError(TOO_LARGE)


def require_few_voxels(shape: tuple[int, ...]) -> None:
    if math.prod(shape) > MAX_VOXELS:
        raise UnreadableError(f"over the limit of {MAX_VOXELS:,} voxels")


def is_dicom(start: bytes) -> bool:
    # Old files lack the preamble, and start with a tag of group 2 or 8.
    return start[128:132] == b"DICM" or start[:2] in (b"\x02\0", b"\x08\0", b"\0\x08")


def image_suffix(name: str) -> str:
    """Returns the suffix of an image file's name, and an empty string for any other name."""
    suffix = NIFTI[1] if name.lower().endswith(NIFTI[1]) else name[name.rfind(".") :].lower()
    return suffix if suffix in IMAGE_SUFFIXES or suffix in NIFTI else ""


def strict_jpeg(content: bytes, grey: bool, size: tuple[int, int]) -> NDArray[np.uint8] | None:
    """Decodes the pixels at this size or larger. Returns None if only a lenient decoder can."""
    width, height = size
    try:
        pixels = simplejpeg.decode_jpeg(
            content, "GRAY" if grey else "RGB", min_height=height, min_width=width, strict=True
        )
    except ValueError as error:
        if LOST_PIXELS.search(str(error)):
            raise UnreadableError(DAMAGED) from error
        return None
    return pixels[..., 0] if grey else pixels


def require_whole_frame(frame: bytes) -> None:
    """Refuses a truncated or damaged DICOM frame, in any of the JPEG formats."""
    if END_MARKER not in frame.rstrip(b"\0\xff")[-64:]:
        raise UnreadableError(DAMAGED)
    strict_jpeg(frame, True, (1, 1))


def require_not_filled(values: NDArray[np.number], bits: int) -> None:
    """Where a file's data ends early, libjpeg gives the remaining rows the middle value."""
    last_row, first_column = (
        np.abs(edge.astype(int)) == 2 ** (bits - 1) for edge in (values[-1], values[:, 0])
    )
    if last_row.all() and not first_column.all():
        raise UnreadableError(DAMAGED)
