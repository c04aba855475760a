"""Each kind of marker as a large picture with transparency."""

from pathlib import Path

from PIL import Image, ImageDraw, ImageFont, ImageOps

from shortcut_audit.core.errors import AuditError
from shortcut_audit.data.images.decoding import IMAGE_FORMATS
from shortcut_audit.edits.config.markers import Marker

# The published rule for a bitmap without transparency: what is brighter than this is opaque.
OPAQUE_ABOVE = 10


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
