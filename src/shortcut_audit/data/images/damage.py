"""Damage that the usual decoders fill in with grey or black, and do not report."""

import re

import numpy as np
import simplejpeg
from numpy.typing import NDArray

from shortcut_audit.data.images.picture import DAMAGED, UnreadableError

# The warnings of libjpeg that mean lost pixels. Sound files may end in spare bytes.
LOST_PIXELS = re.compile(
    r"(?i)premature end|bad \w+ code|instead of RST|extraneous bytes before marker 0xd[0-7]"
)
END_MARKER = b"\xff\xd9"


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
