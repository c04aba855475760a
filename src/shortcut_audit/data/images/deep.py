"""Pixels of more than 8 bits, which wait for their scale."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from shortcut_audit.data.images.depth import Scale, Span, span_of, stretched

Turn = Image.Transpose
# By EXIF's number. Pillow's own function rewrites the metadata too, and fails where that is odd.
TURNS = {
    2: Turn.FLIP_LEFT_RIGHT,
    3: Turn.ROTATE_180,
    4: Turn.FLIP_TOP_BOTTOM,
    5: Turn.TRANSPOSE,
    6: Turn.ROTATE_270,
    7: Turn.TRANSVERSE,
    8: Turn.ROTATE_90,
}


@dataclass(frozen=True)
class Deep:
    values: NDArray[np.number]  # H x W x 1 or 3
    span: Span
    # From 0 to 1: what is transparent, or pads the field of view, is black.
    opacity: NDArray[np.number] | None = None
    inverted: bool = False
    orientation: int = 1

    @classmethod
    def of(
        cls, bands: NDArray[np.number], stated: int | None, inverted: bool = False, turn: int = 1
    ) -> "Deep":
        """Grey or RGB, with or without transparency."""
        bands = np.atleast_3d(bands)
        values, alpha = np.split(bands, [3 if bands.shape[2] >= 3 else 1], axis=2)
        opacity = alpha[..., -1:] / (alpha.max() or 1) if alpha.size else None
        return cls(values, span_of(values, stated), opacity, inverted, turn)

    def shown(self, scale: Scale) -> Image.Image:
        pixels = stretched(self.values, *scale)
        pixels = 255 - pixels if self.inverted else pixels
        if self.opacity is not None:
            pixels = (pixels * self.opacity).round().astype(np.uint8)
        image = Image.fromarray(pixels if pixels.shape[2] == 3 else pixels[..., 0])
        return upright(image, self.orientation)


def upright(image: Image.Image, orientation: int) -> Image.Image:
    return image.transpose(TURNS[orientation]) if orientation in TURNS else image
