"""Pearson's r between probit accuracy on the source and on a subset, and its gradient.

Each subset is a row, which holds a membership from 0 to 1 for each sample. The gradient is in
closed form, which takes a fraction of the time of autograd.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import eigh
from scipy.special import ndtri

from shortcut_audit.audits.oodselect.config import Loss
from shortcut_audit.core.metrics import Floats, pearson

Members = NDArray[np.bool_]
Matrix = NDArray[np.float32]
# An accuracy of 0 or 1 has no probit, so accuracies stay this far from both.
EPSILON = 1e-6
# Up to this many answers, the solver is fast enough without a low-rank approximation.
MOST_EXACT = 20_000_000
# The ways in which models differ lie in about this many directions.
RANK = 64
# This many samples suffice to find those directions.
SURVEYED = 6000
# Blocks of this many samples spare a copy of all answers as floats.
BLOCK = 2048


@dataclass(frozen=True)
class Correctness:
    """Which samples some models get right, and how accurate the models are on the source."""

    correct: NDArray[np.bool_]  # models x samples
    id_accuracy: Floats

    def accuracy_on(self, members: Members) -> Floats:
        """Returns the accuracies, with the shape subsets x models."""
        hits = [np.bitwise_count(self._bits & subset).sum(axis=1) for subset in _packed(members)]
        return np.reshape(hits, (-1, len(self.correct))) / members.sum(axis=1, keepdims=True)

    @cached_property
    def _bits(self) -> NDArray[np.uint64]:
        return _packed(self.correct)

    def correlation_on(self, members: Members) -> Floats:
        accuracy = self.accuracy_on(members)
        r = pearson(probit(self.id_accuracy), probit(accuracy), np.ones_like(accuracy))
        return np.where(saturated(accuracy), np.nan, r)


def _packed(rows: NDArray[np.bool_]) -> NDArray[np.uint64]:
    """Packs 64 samples into each word."""
    octets = np.packbits(rows, axis=1)
    return np.ascontiguousarray(np.pad(octets, ((0, 0), (0, -octets.shape[1] % 8)))).view(np.uint64)


@dataclass(frozen=True)
class Factorisation:
    """The fitting models' answers as `left @ right`, or without `left` simply as `right`.

    In a large pool, the ways in which models differ lie in a few directions, and the rest is each
    answer's own chance. The solver then works in those directions. Every reported r is exact.
    """

    left: Matrix | None
    right: Matrix
    # The share of the models that get each sample right.
    ease: Matrix

    @classmethod
    def of(cls, correct: NDArray[np.bool_]) -> "Factorisation":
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

    def sample_scores(self, slopes: Matrix) -> Matrix:
        """Turns weights of the models into a score for each sample."""
        return (slopes if self.left is None else slopes @ self.left) @ self.right

    def correct_counts(self, shares: Matrix) -> Matrix:
        """Turns memberships of the samples into each model's number of right answers."""
        sums = shares @ self.right.T
        return sums if self.left is None else sums @ self.left.T


def probit(accuracy: Floats) -> Floats:
    return ndtri(np.clip(accuracy, EPSILON, 1 - EPSILON))


def saturated(accuracy: Floats) -> NDArray[np.bool_]:
    """Tests whether most models get a whole subset wrong or right. r would rest on the others."""
    return np.maximum((accuracy == 0).mean(axis=-1), (accuracy == 1).mean(axis=-1)) > 0.5


def loss_of(r: Floats, loss: Loss) -> Floats:
    """Returns the loss of each r. An undefined r is worse than any other."""
    return np.nan_to_num(r if loss == "r" else r**2, nan=2)


def gradient(accuracy: Floats, id_accuracy: Floats, loss: Loss, extra_variance: Floats) -> Floats:
    """Returns the loss's gradient with respect to each model's accuracy (subsets x models).

    `extra_variance` is added to the variance of each subset's accuracies, and is taken as constant.
    """
    x, y = probit(accuracy), probit(id_accuracy)
    steepness = np.sqrt(2 * np.pi) * np.exp(x**2 / 2) * (np.abs(accuracy - 0.5) < 0.5 - EPSILON)
    dx, dy = x - x.mean(axis=1, keepdims=True), y - y.mean()
    added = extra_variance[:, None] * (steepness**2).mean(axis=1, keepdims=True)
    var_x, var_y = (dx**2).mean(axis=1, keepdims=True) + added + EPSILON, dy.var() + EPSILON
    covariance, spread = (dx * dy).mean(axis=1, keepdims=True), np.sqrt(var_x * var_y)
    r_gradient = steepness * (dy - dx * covariance / var_x) / (len(y) * spread)
    return r_gradient if loss == "r" else 2 * covariance / spread * r_gradient
