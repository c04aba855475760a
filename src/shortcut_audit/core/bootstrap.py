"""The paired bootstrap over groups that every audit uses.

A statistic is an array of *replicates*: its value on the data, then on each resample. All
statistics of one `Bootstrap` share the resamples, so sums and differences of them are paired.
"""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

Replicates = NDArray[np.float64]
DRAWS = 1000
CELLS_PER_BLOCK = 2_000_000
# If there are more groups, they are dealt at random into this many bundles. Bundles are as
# independent as groups, so the intervals stay the same, while time and memory are bounded.
MOST_UNITS = 2000
# Up to this many cells, a dense product is faster than a sparse one.
MOST_DENSE_CELLS = 40
# Below this share of usable resamples, their percentiles no longer describe the sampling error.
MIN_DEFINED_SHARE = 0.975


class ClassMeans(NamedTuple):
    """Replicates x classes: each column's mean in its own class, in the others, and in all."""

    inside: Replicates
    outside: Replicates
    overall: Replicates


@lru_cache(2)
def _resamples(groups: int, seed: int, draws: int) -> tuple[NDArray[np.intp], NDArray[np.float64]]:
    """Each group's unit, and each unit's count in each replicate. A model's tasks share them."""
    size, rng = min(groups, MOST_UNITS), np.random.default_rng(seed)
    units = rng.permutation(groups) % size if groups > size else np.arange(groups)
    counts = np.ones((size, draws + 1))
    for replicate in counts.T[1:]:
        replicate[:] = np.bincount(rng.integers(max(size, 1), size=size), minlength=size)
    return units, counts


class Bootstrap:
    def __init__(self, groups: ArrayLike, seed: int, draws: int = DRAWS) -> None:
        names, group_of_row = np.unique(np.asarray(groups), return_inverse=True)
        units, self._counts = _resamples(len(names), seed, draws)
        self._unit_of_row = units[group_of_row]

    def weights(self, rows: NDArray[np.intp]) -> Iterator[NDArray[np.float64]]:
        """How often each of `rows` occurs in each replicate, in blocks that bound memory."""
        units = self._unit_of_row[rows]
        block = max(1, CELLS_PER_BLOCK // max(len(rows), 1))
        for start in range(0, self._counts.shape[1], block):
            yield self._counts[units, start : start + block].T

    def sums(
        self, cells: NDArray[np.intp], size: int, rows: NDArray[np.intp], values: ArrayLike = 1
    ) -> Replicates:
        """Replicates x `size`: the sum of `values` in each cell, or else the count of `rows`.

        Each unit is summed once, so the cost of the resamples does not grow with the rows.
        """
        from scipy.sparse import coo_array  # Few steps need SciPy.

        amounts = np.broadcast_to(np.asarray(values, dtype=np.float64), len(rows))
        table = coo_array((amounts, (cells, self._unit_of_row[rows])), (size, len(self._counts)))
        table.eliminate_zeros()
        return ((table.toarray() if size <= MOST_DENSE_CELLS else table.tocsc()) @ self._counts).T

    def mean(self, values: ArrayLike, rows: NDArray[np.intp]) -> Replicates:
        """The mean of `values`, a value or a row for each of `rows`; NaN where none was drawn."""
        numbers = np.asarray(values, dtype=np.float64)
        with np.errstate(invalid="ignore"):
            return np.concatenate([((w @ numbers).T / w.sum(axis=1)).T for w in self.weights(rows)])

    def class_means(
        self, labels: NDArray[np.intp], values: NDArray[np.floating], rows: NDArray[np.intp]
    ) -> ClassMeans:
        """`values` has a column for each class. The classes that were drawn weigh equally."""
        size = values.shape[1]
        counts = self.sums(labels, size, rows)
        inside = self.sums(labels, size, rows, values[np.arange(len(rows)), labels])
        totals, start, drawn = [], 0, counts > 0
        for weights in self.weights(rows):
            sizes, start = counts[start : start + len(weights), labels], start + len(weights)
            totals.append(weights / sizes.clip(min=1) @ values)
        total, classes = np.concatenate(totals), drawn.sum(axis=1, keepdims=True)
        with np.errstate(invalid="ignore", divide="ignore"):
            inside = inside / counts
            outside = (total - np.nan_to_num(inside)) / np.where(
                classes > drawn, classes - drawn, np.nan
            )
            return ClassMeans(inside, outside, total / classes)


def over_seeds(replicates: Sequence[Replicates], seed: int) -> Replicates:
    """The mean of models that differ in their seed, with the randomness of training added.

    Resampling three seeds would give far too narrow an interval, so their standard error is
    drawn from Student's t.
    """
    mean, count = np.mean(replicates, axis=0), len(replicates)
    if count > 1:
        error = np.std([of_seed[0] for of_seed in replicates], ddof=1) / np.sqrt(count)
        mean[1:] += error * np.random.default_rng(seed).standard_t(count - 1, len(mean) - 1)
    return mean


def recentred(replicates: Replicates) -> Replicates:
    """Noise biases some statistics, and a resample adds more. Recentring keeps only the spread."""
    value, draws = replicates[0], replicates[1:]
    return (
        np.r_[value, value + draws - draws[np.isfinite(draws)].mean()]
        if np.isfinite(draws).any()
        else replicates
    )


def widened(replicates: Replicates, groups: int) -> Replicates:
    """With few groups, percentiles lie too close. Widening spreads them as Student's t would.

    After Hesterberg (The American Statistician, 2015).
    """
    from scipy.special import ndtri, stdtrit  # Few steps need SciPy.

    factor = np.sqrt(groups / (groups - 1)) * stdtrit(groups - 1, 0.975) / ndtri(0.975)
    return replicates[0] + factor * (replicates - replicates[0])


def adjusted_p_values(differences: Sequence[Replicates]) -> NDArray[np.float64]:
    """Two-sided p-values, corrected for multiplicity by the largest deviation in each resample.

    After Westfall and Young (1993). A p-value is NaN if its difference is undefined in many
    resamples.
    """
    table = np.array(differences)
    usable = np.isfinite(table).mean(axis=1) >= MIN_DEFINED_SHARE
    values, deviations = np.abs(table[:, 0]), np.nan_to_num(np.abs(table[:, 1:] - table[:, :1]))
    scale = np.maximum(np.percentile(deviations, 95, axis=1), 1e-9)
    largest = (deviations / scale[:, None])[usable].max(axis=0, initial=0)
    exceeded = (largest >= (values / scale)[:, None] - 1e-6).sum(axis=1)
    return np.where(usable, (exceeded + 1) / table.shape[1], np.nan)
