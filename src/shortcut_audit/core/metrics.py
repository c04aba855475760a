"""Metrics as bootstrap replicates. An undefined one is NaN, never 0 or 0.5."""

import numpy as np
from numpy.typing import NDArray

from shortcut_audit.core.bootstrap import Bootstrap, Replicates

Floats = NDArray[np.floating]
Integers = NDArray[np.intp]


def decisions(probabilities: Floats) -> Integers:
    """The most probable class; a tie goes to the later one, so that p = 0.5 is positive."""
    return probabilities.shape[1] - 1 - probabilities[:, ::-1].argmax(axis=1)


def balanced_accuracy(
    bootstrap: Bootstrap, rows: Integers, labels: Integers, probabilities: Floats
) -> Replicates:
    predicted = decisions(probabilities)
    recalls = [
        bootstrap.mean(predicted[labels == label] == label, rows[labels == label])
        for label in range(probabilities.shape[1])
    ]
    return np.mean(recalls, axis=0)


def auc(
    bootstrap: Bootstrap, rows: Integers, labels: Integers, probabilities: Floats
) -> Replicates:
    """Area under the ROC curve; with more classes, the mean over pairs (Hand and Till, 2001).

    Every class has the same total weight, so the result does not depend on the class mix.
    """
    classes = probabilities.shape[1]
    members = np.eye(classes)[labels]
    areas = []
    for weights in bootstrap.weights(rows):
        with np.errstate(invalid="ignore"):
            totals = weights @ members
            shares = weights / totals[:, labels]
        by_class = [
            _ordered_pairs(shares, labels == label, probabilities[:, label]) / (classes - 1)
            for label in ([1] if classes == 2 else range(classes))
        ]
        areas.append(np.where(totals.all(axis=1), np.mean(by_class, axis=0), np.nan))
    return np.concatenate(areas).round(12)


def _ordered_pairs(weights: Floats, positive: NDArray[np.bool_], scores: Floats) -> Replicates:
    """The weight of positive-negative pairs in the right order; ties count half."""
    negatives = np.flatnonzero(~positive)[np.argsort(scores[~positive])]
    below = np.searchsorted(scores[negatives], scores[positive], side="left")
    up_to = np.searchsorted(scores[negatives], scores[positive], side="right")
    passed = np.pad(weights[:, negatives].cumsum(axis=1), ((0, 0), (1, 0)))
    return (weights[:, positive] * (passed[:, below] + passed[:, up_to])).sum(axis=1) / 2


def pearson(x: Floats, y: Floats, weights: Floats) -> Replicates:
    """Pearson's r for each row of `weights`; `x` and `y` are one row, or one for each."""
    shares = weights / weights.sum(axis=1, keepdims=True)
    dx = x - (shares * x).sum(axis=1, keepdims=True)
    dy = y - (shares * y).sum(axis=1, keepdims=True)
    var_x, var_y = (shares * dx**2).sum(axis=1), (shares * dy**2).sum(axis=1)
    # Rounding leaves a constant with a tiny variance, whose r would look like a number.
    spread = np.where((var_x > 1e-20) & (var_y > 1e-20), np.sqrt(var_x * var_y), np.nan)
    return np.clip((shares * dx * dy).sum(axis=1) / spread, -1, 1)


def spearman(x: Floats, y: Floats, weights: Floats) -> Replicates:
    return pearson(_midranks(x, weights), _midranks(y, weights), weights)


def _midranks(values: Floats, weights: Floats) -> Floats:
    """Ranks within each resample, where a value of weight w stands w times."""
    order = np.argsort(values)
    passed = np.pad(weights[:, order].cumsum(axis=1), ((0, 0), (1, 0)))
    below = np.searchsorted(values[order], values, side="left")
    up_to = np.searchsorted(values[order], values, side="right")
    return (passed[:, below] + passed[:, up_to]) / 2
