"""Draws outlines into the square that the images have in the array."""

from collections.abc import Callable
from functools import cache
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image, ImageOps

from shortcut_audit.core.errors import AuditError
from shortcut_audit.data.anatomy.boxes import BoxOutline
from shortcut_audit.data.anatomy.outlines import Outline
from shortcut_audit.data.config.dataset import Pixels
from shortcut_audit.data.images.decoding import IMAGE_FORMATS
from shortcut_audit.data.images.fitting import squared

CANVAS = 512
# Annotation tools let a box overhang the image a little.
OVERHANG = 0.1


def mask_of(outline: Outline, root: Path, image: str, settings: Pixels) -> NDArray[np.uint8]:
    """Returns an H x W mask of how much of each pixel lies inside the outline, from 0 to 255."""
    size = cache(lambda: _size_of(root / image))
    if isinstance(outline, BoxOutline):
        mask = _drawn(outline, size, image)
    else:
        mask = _read(root / outline)
    if settings.resize != "squash":
        # A mask is often stored squashed. It has to be cropped or padded as its image is.
        mask = mask.resize((CANVAS, max(1, round(CANVAS * size()[1] / size()[0]))))
    return np.asarray(squared(mask, settings))


def _drawn(outline: BoxOutline, size: Callable[[], tuple[int, int]], image: str) -> Image.Image:
    shares = outline.corners / (outline.frame or np.tile(size(), 2))
    if np.abs(shares - 0.5).max() > 0.5 + OVERHANG:
        raise AuditError(
            f"A box of {image!r} lies outside the image. If the images were resized, set "
            "dataset.anatomy.boxes.frame to the side that the coordinates refer to."
        )
    mask = Image.new("L", (CANVAS, CANVAS))
    for box in np.round(shares.clip(0, 1) * CANVAS).astype(int).tolist():
        mask.paste(255, box)
    return mask


def _read(path: Path) -> Image.Image:
    try:
        with Image.open(path, formats=IMAGE_FORMATS) as file:
            lossy, picture = file.format == "JPEG", ImageOps.exif_transpose(file)
    except (OSError, Image.DecompressionBombError) as error:
        raise AuditError(
            f"The mask {path} cannot be read ({error}). Replace or remove it."
        ) from error
    values = np.atleast_3d(np.asarray(picture))
    if picture.mode.endswith("A"):
        values = values[..., -1:] if np.ptp(values[..., -1]) else values[..., :-1]
    values = values.max(axis=2)
    return Image.fromarray(values > (values.max() / 2 if lossy else 0)).convert("L")


def _size_of(path: Path) -> tuple[int, int]:
    """Width and height, as the image is shown."""
    from shortcut_audit.data.images.dicom import header_of  # pydicom is slow to import

    if "Rows" in (header := header_of(path, [0x00280010, 0x00280011])):
        return header.Columns, header.Rows
    with Image.open(path, formats=IMAGE_FORMATS) as image:
        # Pillow has already applied a TIFF's orientation to its size.
        is_transposed = (
            image.format != "TIFF" and image.getexif().get(ExifTags.Base.Orientation, 1) > 4
        )
        return (image.height, image.width) if is_transposed else image.size
