"""Finds subsets that minimise Pearson's r between probit ID accuracy and probit subset accuracy.

Membership is relaxed to s = sigmoid(theta), and theta is shifted after each step so that
sum(s) is the size: no penalty is needed. Each column is one problem, and all columns share the
two matrix products of the closed-form gradient.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit, ndtri

from shortcut_audit.core.metrics import Floats, pearson

EPSILON = 1e-6
CHECK_EVERY = 5


@dataclass(frozen=True)
class Models:
    correct: Floats  # models x samples, 0 or 1
    id_accuracy: Floats

    def accuracy_on(self, members: NDArray[np.bool_]) -> Floats:
        """Models x subsets, for `members` of samples x subsets."""
        hits = self.correct @ members.astype(self.correct.dtype)
        return hits.astype(np.float64) / members.sum(axis=0)

    def correlation_on(self, members: NDArray[np.bool_]) -> Floats:
        subsets = probit(self.accuracy_on(members)).T
        return pearson(probit(self.id_accuracy), subsets, np.ones_like(subsets))


def probit(accuracy: Floats) -> Floats:
    return ndtri(np.clip(accuracy, EPSILON, 1 - EPSILON))


def top(scores: Floats, sizes: NDArray[np.intp]) -> NDArray[np.bool_]:
    """For each column, its `size` highest rows; of equal ones, the first."""
    members = np.zeros(scores.shape, dtype=bool)
    for column, size in enumerate(sizes):
        members[np.argsort(-scores[:, column], kind="stable")[:size], column] = True
    return members


def gradient(models: Models, shares: Floats, sizes: NDArray[np.intp]) -> Floats:
    """dr/ds, where a model's accuracy is correct @ s / size."""
    accuracy = (models.correct @ shares).astype(np.float64) / sizes
    x, y = probit(accuracy), probit(models.id_accuracy)[:, np.newaxis]
    dx, dy = x - x.mean(axis=0), y - y.mean()
    var_x, var_y = (dx**2).mean(axis=0) + EPSILON, (dy**2).mean() + EPSILON
    by_x = (dy - dx * (dx * dy).mean(axis=0) / var_x) / (len(x) * np.sqrt(var_x * var_y))
    slope = np.sqrt(2 * np.pi) * np.exp(x**2 / 2) * (np.abs(accuracy - 0.5) < 0.5 - EPSILON)
    return models.correct.T @ (by_x * slope / sizes).astype(models.correct.dtype)


def solve(
    fit: Models, tune: Models, sizes: NDArray[np.intp], rates: Floats, leads: Floats, steps: int
) -> tuple[Floats, Floats]:
    """Scores (samples x columns) at each column's best step on `tune`, and that step's r.

    A column starts from the samples' covariance with ID accuracy, weighted by its `lead`. The r
    is infinite where no step gave a subset on which the tuning models differ.
    """
    y = probit(fit.id_accuracy)
    covariance = fit.correct.T @ (y - y.mean()).astype(fit.correct.dtype)
    start = -(covariance - covariance.mean()) / (covariance.std() + EPSILON)
    theta = np.outer(start, leads).astype(fit.correct.dtype)
    momentum, energy = np.zeros_like(theta), np.zeros_like(theta)
    best, best_r = theta.copy(), np.full(len(sizes), np.inf)
    for step in range(1, steps + 1):
        shares = _shift_to_size(theta, sizes)
        by_share, softness = gradient(fit, shares, sizes), shares * (1 - shares)
        # The shift undoes any change common to all samples, so that part is no gradient.
        common = (by_share * softness).sum(axis=0) / (softness.sum(axis=0) + 1e-12)
        by_theta = (by_share - common) * softness
        momentum += 0.1 * (by_theta - momentum)
        energy += 0.001 * (by_theta**2 - energy)
        theta -= rates * (momentum / (1 - 0.9**step)) / (np.sqrt(energy / (1 - 0.999**step)) + 1e-8)
        if step % CHECK_EVERY == 0 or step in (1, steps):
            r = tune.correlation_on(top(theta, sizes))
            better = r < best_r
            best[:, better], best_r[better] = theta[:, better], r[better]
    return best, best_r


def _shift_to_size(theta: Floats, sizes: NDArray[np.intp]) -> Floats:
    """Newton's method on a common offset, in place. Returns sigmoid(theta)."""
    for _ in range(50):
        shares = expit(theta)
        excess = shares.sum(axis=0) - sizes
        if (np.abs(excess) < 1e-3 * sizes).all():
            break
        theta -= np.clip(excess / ((shares * (1 - shares)).sum(axis=0) + 1e-12), -1, 1)
    return shares
