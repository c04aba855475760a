"""Maps of an image, each summed up by its mean or by its peak."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from shortcut_audit.core.metrics import Integers

Table = NDArray[np.float32]


@dataclass(frozen=True)
class Features:
    """Rows are images."""

    means: Table
    peaks: Table
    # Where each peak lies: images x peaks x (row, column), in 256ths of the side.
    places: NDArray[np.uint8]

    @classmethod
    def empty(cls, images: int) -> "Features":
        nothing = np.zeros((images, 0), np.float32)
        return cls(nothing, nothing, np.zeros((images, 0, 2), np.uint8))

    @classmethod
    def stacked(cls, batches: Sequence["Features"], axis: int = 0) -> "Features":
        arrays = zip(*(vars(batch).values() for batch in batches), strict=True)
        return cls(*(np.concatenate(parts, axis) for parts in arrays))

    @classmethod
    def joined(cls, parts: Sequence["Features"]) -> "Features":
        return cls.stacked(parts, axis=1)

    @property
    def width(self) -> int:
        return self.means.shape[1] + self.peaks.shape[1]

    def rows(self, rows: Integers) -> "Features":
        return Features(self.means[rows], self.peaks[rows], self.places[rows])
