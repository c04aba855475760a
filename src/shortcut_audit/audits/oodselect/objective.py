"""Pearson's r between probit accuracy on the source and on a subset, and its gradient.

Each subset is a row, which holds a membership from 0 to 1 for each sample.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtri

from shortcut_audit.audits.oodselect.config import Loss
from shortcut_audit.core.metrics import Floats, pearson

Members = NDArray[np.bool_]
EPSILON = 1e-6


@dataclass(frozen=True)
class Models:
    # Models x samples.
    correct: NDArray[np.bool_]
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
    """Each word holds 64 samples."""
    octets = np.packbits(rows, axis=1)
    return np.ascontiguousarray(np.pad(octets, ((0, 0), (0, -octets.shape[1] % 8)))).view(np.uint64)


def probit(accuracy: Floats) -> Floats:
    return ndtri(np.clip(accuracy, EPSILON, 1 - EPSILON))


def saturated(accuracy: Floats) -> NDArray[np.bool_]:
    """Where most models get all of a subset wrong, or all right, r rests on the few others."""
    return np.maximum((accuracy == 0).mean(axis=-1), (accuracy == 1).mean(axis=-1)) > 0.5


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
