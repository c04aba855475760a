"""Pixels of more than 8 bits, before their scale is known."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from shortcut_audit.data.images.depth import Scale, Span, span_of, stretched

Transpose = Image.Transpose
# The keys are EXIF orientations. Pillow's own function also rewrites the metadata, and fails where
# the metadata is malformed.
EXIF_TRANSPOSES = {
    2: Transpose.FLIP_LEFT_RIGHT,
    3: Transpose.ROTATE_180,
    4: Transpose.FLIP_TOP_BOTTOM,
    5: Transpose.TRANSPOSE,
    6: Transpose.ROTATE_270,
    7: Transpose.TRANSVERSE,
    8: Transpose.ROTATE_90,
}


@dataclass(frozen=True)
class Deep:
    values: NDArray[np.number]  # H x W x 1 or 3
    span: Span
    # Opacity runs from 0 to 1. What is transparent, or pads the field of view, is black.
    opacity: NDArray[np.number] | None = None
    inverted: bool = False
    orientation: int = 1

    @classmethod
    def of(
        cls,
        bands: NDArray[np.number],
        bit_depth: int | None,
        inverted: bool = False,
        orientation: int = 1,
    ) -> "Deep":
        """Takes grey or RGB bands, with or without transparency."""
        bands = np.atleast_3d(bands)
        values, alpha = np.split(bands, [3 if bands.shape[2] >= 3 else 1], axis=2)
        opacity = alpha[..., -1:] / (alpha.max() or 1) if alpha.size else None
        return cls(values, span_of(values, bit_depth), opacity, inverted, orientation)

    def shown(self, scale: Scale) -> Image.Image:
        pixels = stretched(self.values, *scale)
        pixels = 255 - pixels if self.inverted else pixels
        if self.opacity is not None:
            pixels = (pixels * self.opacity).round().astype(np.uint8)
        image = Image.fromarray(pixels if pixels.shape[2] == 3 else pixels[..., 0])
        return upright(image, self.orientation)


def upright(image: Image.Image, orientation: int) -> Image.Image:
    return (
        image.transpose(EXIF_TRANSPOSES[orientation]) if orientation in EXIF_TRANSPOSES else image
    )
