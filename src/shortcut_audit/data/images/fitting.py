"""From an 8-bit picture of any size to the study's square."""

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from shortcut_audit.core.errors import AuditError
from shortcut_audit.data.config.dataset import Pixels, Resize
from shortcut_audit.data.images.picture import UnreadableError

# JPEG decoding and box reduction may shrink an image to this multiple of the final size.
HEADROOM = 2
BACKGROUND_LEVEL = 5


def cleaned(image: Image.Image, settings: Pixels) -> Image.Image:
    """What the study does to a picture before any network's resize."""
    if settings.full_scale:
        peak = max(int(np.asarray(image).max()), 1)
        image = image.point(lambda level: min(255, round(255 * level / peak)))
    if settings.largest_region:
        image = _largest_region(image)
    if settings.window:
        image = padded(image, settings.window)
    return image.convert("L") if settings.channels == "grey" else image


def fit(image: Image.Image, settings: Pixels) -> NDArray[np.uint8]:
    """Turns an `L` or `RGB` image into C x H x W. With `channels: auto`, grey has one channel."""
    small = _resized(image := cleaned(image, settings), settings)
    if _is_constant(small) and _is_constant(image):
        raise UnreadableError("constant image")
    small = padded(small, settings.image_size)
    small = small.convert("RGB") if settings.channels == "colour" else small
    pixels = np.atleast_3d(np.asarray(small)).transpose(2, 0, 1)
    return pixels[:1] if settings.channels == "auto" and (pixels == pixels[0]).all() else pixels


def visible_fractions(aspect: float, resize: Resize) -> tuple[float, float]:
    """The shares of a picture's width and height that the square covers.

    The picture is `aspect` times as wide as it is high.
    """
    side = {"crop": min(aspect, 1), "pad": max(aspect, 1)}.get(resize)
    return (side / aspect, side) if side else (1, 1)


def squared(mask: Image.Image, settings: Pixels) -> Image.Image:
    """Gives a mask the geometry that `fit` gives its image."""
    if settings.window:
        raise AuditError("A mask cannot follow dataset.window. Remove it, or set `anatomy: {}`.")
    return padded(_resized(mask, settings), settings.image_size)


def padded(image: Image.Image, side: int) -> Image.Image:
    left, top = (image.width - side) // 2, (image.height - side) // 2
    return image.crop((left, top, left + side, top + side))  # What lies outside is black.


def _resized(image: Image.Image, settings: Pixels) -> Image.Image:
    (width, height), side = image.size, settings.image_size
    size, box = (side, side), None
    if settings.resize == "crop":
        left, top = max(width - height, 0) / 2, max(height - width, 0) / 2
        box = (left, top, width - left, height - top)
    elif settings.resize == "pad":
        scale = side / max(width, height)
        size = (max(1, round(width * scale)), max(1, round(height * scale)))
    return image.resize(size, Image.Resampling.BILINEAR, box, reducing_gap=HEADROOM)


def _is_constant(image: Image.Image) -> bool:
    return all(low == high for low, high in (band.getextrema() for band in image.split()))


def _largest_region(image: Image.Image) -> Image.Image:
    """Keeps the breast, and removes the labels that are burnt in beside it."""
    from scipy import ndimage  # SciPy is slow to import.

    regions, count = ndimage.label(np.asarray(image.convert("L")) > BACKGROUND_LEVEL)
    if not count:
        raise UnreadableError(f"nothing is brighter than grey level {BACKGROUND_LEVEL}")
    largest = 1 + np.bincount(regions[regions > 0] - 1).argmax()
    mask = Image.fromarray(regions == largest)
    return Image.composite(image, Image.new(image.mode, image.size), mask)
