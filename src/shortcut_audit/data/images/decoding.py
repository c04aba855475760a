"""One file to the 8-bit picture that a viewer would show, at the study's size."""

import io
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps, UnidentifiedImageError

from shortcut_audit.study.dataset import Pixels

DEPTHS = (8, 10, 12, 14, 16)
# JPEG decoding and box reduction may shrink an image to this multiple of the final size.
HEADROOM = 2


class UnreadableError(Exception):
    """The message is the reason that `excluded.parquet` gives."""


@dataclass(frozen=True)
class Picture:
    pixels: NDArray[np.uint8]  # C x H x W
    bit_depth: int = 8


def decode(content: bytes, settings: Pixels) -> Picture:
    if not content:
        raise UnreadableError("empty file")
    try:
        image = Image.open(io.BytesIO(content))
        image.draft(None, (HEADROOM * settings.image_size,) * 2)
        image.load()
        ImageOps.exif_transpose(image, in_place=True)
    except UnidentifiedImageError as error:
        raise UnreadableError("not an image") from error
    except (OSError, ValueError, SyntaxError, EOFError) as error:
        raise UnreadableError("truncated or damaged image") from error
    if image.mode.startswith(("I", "F")):
        return _from_deep(np.asarray(image), settings)
    return Picture(fit(_opaque(image), settings))


def fit(image: Image.Image, settings: Pixels) -> NDArray[np.uint8]:
    """Resize an `L` or `RGB` image. With `channels: auto`, a grey one has one channel."""
    size = (settings.image_size,) * 2
    image = image.resize(size, Image.Resampling.BILINEAR, reducing_gap=HEADROOM)
    if settings.channels != "auto":
        image = image.convert("L" if settings.channels == "grey" else "RGB")
    pixels = np.atleast_3d(np.asarray(image)).transpose(2, 0, 1)
    if (pixels == pixels[:, :1, :1]).all():
        raise UnreadableError("constant image")
    return pixels[:1] if settings.channels == "auto" and (pixels == pixels[0]).all() else pixels


def _opaque(image: Image.Image) -> Image.Image:
    """`L` or `RGB`, with transparent parts on black."""
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "black"), image.convert("RGBA"))
    return image if image.mode in ("L", "RGB") else image.convert("RGB")


def _from_deep(values: NDArray[np.number], settings: Pixels) -> Picture:
    low, high = float(values.min()), float(values.max())
    if not np.isfinite(high - low):
        raise UnreadableError("pixel values are not finite")
    depth = settings.bit_depth or next((bits for bits in DEPTHS if high < 2**bits), 32)
    if settings.bit_depth and high >= 2**depth:
        raise UnreadableError(f"pixel values exceed dataset.bit_depth ({depth} bits)")
    if low < 0 or depth == 32:
        scaled = (values.astype(np.float32) - low) / ((high - low) or 1)
    else:
        full = 1 if values.dtype.kind == "f" and high <= 1 else 2**depth - 1
        scaled = values.astype(np.float32) / full
    return Picture(fit(Image.fromarray(np.round(255 * scaled).astype(np.uint8)), settings), depth)
