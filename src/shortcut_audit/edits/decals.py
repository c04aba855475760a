"""A marker in the pixels of one image size, with the places where it may land."""

from dataclasses import dataclass
from functools import cache

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from shortcut_audit.core.errors import AuditError
from shortcut_audit.edits.artwork import artwork
from shortcut_audit.edits.config.markers import Marker

MARGIN = 0.02
SMALLEST_SIDE, SMALLEST_LETTER = 3, 4
# Thin strokes are averaged away: some pixel must be covered by this share.
MIN_COVERAGE = 0.3


@dataclass(frozen=True)
class Decal:
    colour: NDArray[np.float32]  # 3 x h x w, multiplied by alpha
    alpha: NDArray[np.float32]  # h x w. The exact mask is where it is above 0.
    top: int
    left: int
    # Jitter moves the decal by up to this many pixels each way.
    reach: int


@cache
def decal_of(marker: Marker, image_size: int) -> Decal:
    """Refuses a marker that would be cropped, or shrunk away, in images of this size."""
    width = round(marker.size * image_size)
    picture = artwork(marker, max(width, SMALLEST_SIDE))
    height = round(width * picture.height / picture.width)
    description = f"In images of {image_size} px, the marker {marker.name} of {width} x {height} px"
    smallest = SMALLEST_LETTER if marker.kind == "text" else SMALLEST_SIDE
    if min(width, height) < smallest:
        raise AuditError(
            f"{description} is under {smallest} px. Raise its size, or the image size."
        )
    small = picture.convert("RGBa").resize((width, height), Image.Resampling.BOX)
    layers = np.divide(np.asarray(small).transpose(2, 0, 1), 255, dtype=np.float32)
    if layers[3].max() < MIN_COVERAGE:
        raise AuditError(
            f"{description} fades away. Raise its size, or draw it with thicker strokes."
        )

    reach = round(marker.jitter * image_size)
    if marker.jitter and not reach:
        raise AuditError(f"{description} would jitter by less than a pixel. Raise its jitter.")
    left, top = _corner_of(marker, image_size, width, height, reach)
    if min(left, top) < reach or max(left + width, top + height) + reach > image_size:
        raise AuditError(
            f"{description} would be cropped. Lower its size or jitter, or move it inwards."
        )
    layers *= marker.opacity
    return Decal(layers[:3], layers[3], top, left, reach)


def _corner_of(marker: Marker, size: int, width: int, height: int, reach: int) -> tuple[int, int]:
    if not isinstance(marker.position, str):
        x, y = marker.position
        return round(x * size - width / 2), round(y * size - height / 2)

    def start(length: int, low: str, high: str) -> int:
        room = size - length
        edge = min(round(MARGIN * size) + reach, room // 2)
        return (
            edge
            if low in marker.position
            else room - edge
            if high in marker.position
            else room // 2
        )

    return start(width, "left", "right"), start(height, "top", "bottom")
