"""The fitting models' answers, in the form that the solver multiplies by.

In a large pool, the ways in which models differ lie in a few directions, and the rest is each
answer's own chance. The solver then works in those directions. Every reported r is exact.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import eigh

Matrix = NDArray[np.float32]
# Up to this many answers, the solver takes them as they are.
MOST_EXACT = 20_000_000
# The number of directions, and of the samples that they are found in.
RANK, SURVEYED = 64, 6000
BLOCK = 2048


@dataclass(frozen=True)
class Factors:
    """The answers are `left @ right`, or without `left` simply `right`."""

    left: Matrix | None
    right: Matrix
    # The share of the models that get each sample right.
    ease: Matrix

    @classmethod
    def of(cls, correct: NDArray[np.bool_]) -> "Factors":
        models, samples = correct.shape
        if correct.size <= MOST_EXACT or models <= 4 * RANK:
            return cls(None, answers := correct.astype(np.float32), answers.mean(axis=0))
        columns = np.sort(np.random.default_rng(0).permutation(samples)[:SURVEYED])
        survey = correct.take(columns, axis=1).astype(np.float32)
        survey -= survey.mean(axis=0)
        _, directions = eigh(survey @ survey.T, subset_by_index=[models - RANK, models - 1])
        left = np.c_[np.full(models, models**-0.5), directions].astype(np.float32)
        blocks = (correct[:, start : start + BLOCK] for start in range(0, samples, BLOCK))
        right = np.hstack([left.T @ block.astype(np.float32) for block in blocks])
        # The counts are whole numbers, and samples with the same count must tie.
        return cls(left, right, (right[0] * models**0.5).round() / models)

    def pull(self, slopes: Matrix) -> Matrix:
        """Weights of the models become a score for each sample."""
        return (slopes if self.left is None else slopes @ self.left) @ self.right

    def hits(self, shares: Matrix) -> Matrix:
        """Memberships of the samples become each model's number of right answers."""
        sums = shares @ self.right.T
        return sums if self.left is None else sums @ self.left.T
