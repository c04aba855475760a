"""Draws a marker in the pixels of one image size, and finds the places where it may land."""

from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageFont, ImageOps

from shortcut_audit.core.errors import AuditError
from shortcut_audit.data.images.decoding import IMAGE_FORMATS
from shortcut_audit.edits.config import Marker

MARGIN = 0.02
# With fewer pixels, a frame has no inside, and a letter no shape.
SMALLEST_SIDE = 3
SMALLEST_LETTER = 4
# Thin strokes are averaged away: some pixel must be covered by this share.
MIN_COVERAGE = 0.3
# The published rule for a bitmap without transparency: what is brighter than this is opaque.
OPAQUE_ABOVE = 10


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
        if low in marker.position:
            return edge
        return room - edge if high in marker.position else room // 2

    return start(width, "left", "right"), start(height, "top", "bottom")


def artwork(marker: Marker, width: int) -> Image.Image:
    """Draws the marker in RGBA.

    `width` is the marker's final width in pixels, to which the corner square is aligned.
    """
    if marker.file:
        return _bitmap(marker.file.expanduser())
    if marker.kind == "corner":
        return _corner(width)
    if marker.kind == "ruler":
        return _ruler()
    letters = _lettering(marker.text or "")
    return _side_marker(letters) if marker.kind == "side" else letters


def _corner(side: int) -> Image.Image:
    """A white square in a black frame shows on any background."""
    frame = max(1, side // 6)
    picture = Image.new("RGBA", (side, side), "black")
    picture.paste("white", (frame, frame, side - frame, side - frame))
    return picture


def _lettering(text: str, colour: str = "white") -> Image.Image:
    picture = Image.new("RGBA", (240 * len(text), 320))
    font = ImageFont.load_default(200)
    ImageDraw.Draw(picture).text((20, 20), text, colour, font, stroke_width=8)
    return picture.crop(picture.getbbox())


def _side_marker(letters: Image.Image) -> Image.Image:
    """Lead letters above the radiographer's initials and a ring that holds beads."""
    picture = Image.new("RGBA", (200, 400))
    for part, top, height in ((letters, 0, 210), (_lettering("XR"), 228, 62)):
        fitted = ImageOps.contain(part, (200, height))
        picture.paste(fitted, ((200 - fitted.width) // 2, top))
    ImageDraw.Draw(picture).ellipse((52, 304, 148, 399), outline="white", width=20)
    return picture.crop(picture.getbbox())


def _ruler() -> Image.Image:
    picture = Image.new("RGBA", (1360, 200), (235, 235, 235))
    for tick in range(16):
        left, long = 68 + 80 * tick, tick % 5 == 0
        picture.paste("black", (left, 0, left + 24, 90 if long else 55))
        if long:
            digit = ImageOps.contain(_lettering(str(tick // 5), "black"), (80, 85))
            picture.alpha_composite(digit, (left + 12 - digit.width // 2, 105))
    return picture


def _bitmap(path: Path) -> Image.Image:
    try:
        with Image.open(path, formats=IMAGE_FORMATS) as file:
            picture = ImageOps.exif_transpose(file)
    except (OSError, Image.DecompressionBombError) as error:
        raise AuditError(f"The marker {path} cannot be read ({error}). Give a PNG file.") from error
    if picture.mode.startswith(("I", "F")):
        raise AuditError(f"The marker {path} has more than 8 bits. Save it with 8 bits.")
    picture = picture.convert("RGBA")
    if picture.getchannel("A").getextrema() == (255, 255):
        picture.putalpha(picture.convert("L").point(lambda v: 255 * (v > OPAQUE_ABOVE)))
    if not picture.getbbox():
        raise AuditError(f"The marker {path} is black or transparent all over. Give a visible one.")
    return picture.crop(picture.getbbox())
