"""Collects a pass's results in one array."""

from typing import Any

import numpy as np
from numpy.typing import NDArray


class Filling:
    """A list of small results would lie between the batches' large ones, and split the heap.

    In a pass over 15,000 images, that wastes over 2 GB.
    """

    def __init__(self, rows: int) -> None:
        self._rows, self.filled = rows, 0
        self.array: NDArray[Any] = np.empty(0)

    def add(self, block: NDArray[Any]) -> None:
        if not self.filled:
            self.array = np.empty((self._rows, *block.shape[1:]), block.dtype)
        self.array[self.filled : self.filled + len(block)] = block
        self.filled += len(block)
