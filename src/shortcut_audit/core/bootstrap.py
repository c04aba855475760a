"""The one bootstrap: paired, and over groups.

A statistic is an array of *replicates*: its value on the data, then on each resample. All
statistics of one `Bootstrap` share the resamples, so sums and differences of them are paired.
"""

from collections.abc import Iterator

import numpy as np
from numpy.typing import ArrayLike, NDArray

Replicates = NDArray[np.float64]
DRAWS = 1000
CELLS_PER_BLOCK = 2_000_000


class Bootstrap:
    def __init__(self, groups: ArrayLike, seed: int, draws: int = DRAWS) -> None:
        names, self._group_of_row = np.unique(np.asarray(groups), return_inverse=True)
        size = len(names)
        random = np.random.default_rng(seed)
        self._counts = np.ones((draws + 1, size), dtype=np.uint8)
        for counts in self._counts[1:]:
            counts[:] = np.bincount(random.integers(max(size, 1), size=size), minlength=size)

    def weights(self, rows: NDArray[np.intp]) -> Iterator[NDArray[np.float64]]:
        """How often each of `rows` occurs in each replicate, in blocks that bound memory."""
        groups = self._group_of_row[rows]
        block = max(1, CELLS_PER_BLOCK // max(len(rows), 1))
        for start in range(0, len(self._counts), block):
            yield self._counts[start : start + block, groups].astype(np.float64)

    def counts(self, cells: NDArray[np.intp], size: int, rows: NDArray[np.intp]) -> Replicates:
        """Replicates x `size`: how many of `rows` fall into each cell of a contingency table."""
        return np.array(
            [np.bincount(cells, w, size) for block in self.weights(rows) for w in block]
        )

    def mean(self, values: ArrayLike, rows: NDArray[np.intp]) -> Replicates:
        """The mean of `values`, one for each of `rows`; NaN where no row was drawn."""
        numbers = np.asarray(values, dtype=np.float64)
        with np.errstate(invalid="ignore"):
            return np.concatenate([w @ numbers / w.sum(axis=1) for w in self.weights(rows)])
