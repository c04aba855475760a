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
    """Area under the ROC curve; with more than two classes, the mean of one against the rest."""
    classes = probabilities.shape[1]
    areas = [
        _binary_auc(bootstrap, rows, labels == label, probabilities[:, label])
        for label in ([1] if classes == 2 else range(classes))
    ]
    return np.mean(areas, axis=0)


def _binary_auc(
    bootstrap: Bootstrap, rows: Integers, positive: NDArray[np.bool_], scores: Floats
) -> Replicates:
    """The weighted share of positive-negative pairs in the right order; ties count half."""
    order = np.argsort(scores[~positive])
    negative_scores = scores[~positive][order]
    below = np.searchsorted(negative_scores, scores[positive], side="left")
    up_to = np.searchsorted(negative_scores, scores[positive], side="right")
    areas = []
    for weights in bootstrap.weights(np.concatenate([rows[~positive][order], rows[positive]])):
        negatives, positives = np.split(weights, [len(order)], axis=1)
        passed = np.pad(negatives.cumsum(axis=1), ((0, 0), (1, 0)))
        wins = (positives * (passed[:, below] + passed[:, up_to])).sum(axis=1) / 2
        with np.errstate(invalid="ignore"):
            areas.append(wins / (positives.sum(axis=1) * passed[:, -1]))
    return np.concatenate(areas)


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
