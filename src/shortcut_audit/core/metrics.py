"""Metrics as bootstrap replicates. An undefined metric is NaN, never 0 or 0.5."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from shortcut_audit.core.bootstrap import Bootstrap, Replicates

Floats = NDArray[np.floating]
Integers = NDArray[np.intp]
Mask = NDArray[np.bool_]
CONFIDENCE_BINS = 10
# In balancing, an image of a rare class stands for at most this many.
MOST_WEIGHT = 10
# It needs this many like it for each that it stands for. Whether a site has four positives or ten
# is chance, and would else decide the balanced rates.
CASES_FOR_A_WEIGHT = 10
# An absent class counts as this many images, so that its level keeps a little weight.
TRACE = 0.1


def decisions(probabilities: Floats) -> Integers:
    """The most probable class; a tie goes to the later one, so that p = 0.5 is positive."""
    return probabilities.shape[1] - 1 - probabilities[:, ::-1].argmax(axis=1)


def class_shares(
    bootstrap: Bootstrap, rows: Integers, labels: Integers, mix: Floats, weights: Floats | float = 1
) -> Iterator[Floats]:
    """Each row's share of each replicate, in blocks, such that the classes come to `mix`.

    `mix` is one class mix, or one for each replicate. A class that was not drawn loses its share.
    """
    members, start = np.eye(mix.shape[-1])[labels], 0
    for counts in bootstrap.weights(rows):
        counts *= weights
        totals, block_mix = (
            counts @ members,
            mix[start : start + len(counts)] if mix.ndim > 1 else mix,
        )
        counts *= (block_mix / np.where(totals > 0, totals, np.inf))[:, labels]
        start += len(counts)
        yield counts


def balanced_sizes(counts: Floats, most_weight: float | None = None) -> Floats:
    """How many images each level counts for once it is balanced. `counts` is levels x classes."""
    shares = counts.sum(axis=0) / counts.sum()
    weights = most_weight or (counts / CASES_FOR_A_WEIGHT).clip(1, MOST_WEIGHT)
    most = counts.clip(min=TRACE) * weights
    return np.minimum(counts.sum(axis=1), (most[:, shares > 0] / shares[shares > 0]).min(axis=1))


def auc(
    bootstrap: Bootstrap, rows: Integers, labels: Integers, probabilities: Floats
) -> Replicates:
    """The AUC. With more than two classes, it is the mean over pairs (Hand and Till, 2001).

    The result does not depend on the class mix.
    """
    blocks = class_shares(bootstrap, rows, labels, np.ones(probabilities.shape[1]))
    return np.concatenate([area_under_roc(shares, labels, probabilities) for shares in blocks])


def positive_classes(classes: int) -> list[int]:
    """The classes that are compared with the rest, each in turn."""
    return [1] if classes == 2 else list(range(classes))


def area_under_roc(shares: Floats, labels: Integers, probabilities: Floats) -> Replicates:
    """For each row of `shares`, the mean over the classes of the one-against-rest AUC."""
    classes = probabilities.shape[1]
    totals = shares @ np.eye(classes)[labels]
    pairs = totals * (totals.sum(axis=1, keepdims=True) - totals)
    with np.errstate(invalid="ignore"):
        areas = [
            _ordered_pairs(shares, labels == label, log_odds(probabilities, label))
            / pairs[:, label]
            for label in positive_classes(classes)
        ]
    return np.mean(areas, axis=0).round(12)


def tpr_at_fpr(
    shares: Floats, positive: NDArray[np.bool_], scores: Floats, fpr: float
) -> Replicates:
    """The TPR for each row of `shares`, interpolated linearly on that row's ROC curve."""
    order = np.argsort(-scores)
    ends = np.r_[0, 1 + np.flatnonzero(np.diff(scores[order], append=-np.inf))]
    ranked, replicates = shares[:, order], np.arange(len(shares))
    with np.errstate(invalid="ignore"):
        true, false = (
            np.pad((ranked * side).cumsum(axis=1), ((0, 0), (1, 0)))[:, ends]
            for side in (positive[order], ~positive[order])
        )
        true, false = true / true[:, -1:], false / false[:, -1:]
        last = (false <= fpr + 1e-12).sum(axis=1) - 1
        x0, x1, y0, y1 = (rate[replicates, last + i] for rate in (false, true) for i in (0, 1))
        return (y0 + (y1 - y0) * (fpr - x0) / (x1 - x0)).round(12)


def calibration_error(shares: Floats, labels: Integers, probabilities: Floats) -> Replicates:
    """The mean gap between confidence and accuracy, in bins (Guo et al., ICML 2017)."""
    confidence = probabilities.max(axis=1)
    gaps = (decisions(probabilities) == labels) - confidence
    bins = np.eye(CONFIDENCE_BINS)[confidence_bins(confidence)]
    return np.abs(shares @ (bins * gaps[:, None])).sum(axis=1)


def confidence_bins(confidence: Floats) -> Integers:
    return np.minimum(confidence * CONFIDENCE_BINS, CONFIDENCE_BINS - 1).astype(np.intp)


def _ordered_pairs(weights: Floats, positive: NDArray[np.bool_], scores: Floats) -> Replicates:
    """The weight of positive-negative pairs in the right order; ties count half."""
    negatives = np.flatnonzero(~positive)[np.argsort(scores[~positive])]
    below = np.searchsorted(scores[negatives], scores[positive], side="left")
    up_to = np.searchsorted(scores[negatives], scores[positive], side="right")
    passed = np.pad(weights[:, negatives].cumsum(axis=1), ((0, 0), (1, 0)))
    return (weights[:, positive] * (passed[:, below] + passed[:, up_to])).sum(axis=1) / 2


def cramers_v(counts: Replicates) -> Replicates:
    """Bias-corrected Cramér's V, from counts of the shape replicates x levels x classes.

    Chance inflates V squared in the data, and as much again in a resample. The resamples' mean
    excess measures this bias, and unlike a formula it allows for several images of one patient.
    """
    margins = counts.sum(axis=2, keepdims=True) * counts.sum(axis=1, keepdims=True)
    phi_squared = (counts**2 / np.maximum(margins, 1)).sum(axis=(1, 2)) - 1
    squares = phi_squared / (min(counts.shape[1:]) - 1)
    bias = max(squares[1:].mean() - squares[0], 0)
    return np.sqrt(np.clip(np.r_[squares[0] - bias, squares[1:] - 2 * bias], 0, 1))


def placements(
    cells: Integers, positive: Mask, ranks: Integers, weights: Floats | float = 1
) -> Floats:
    """The share of the other side, in its own cell, that each image is rightly ranked against.

    Either side's mean is the cell's AUC (DeLong et al., Biometrics 1988). Equal scores have equal
    `ranks`, and count half.
    """
    span = ranks.max(initial=0) + 1
    ties, tie_of = np.unique(cells * span + ranks, return_inverse=True)
    cell_of, below = ties // span, []
    for side in (~positive, positive):
        counts = np.bincount(tie_of, side * weights, len(ties))
        totals = np.bincount(cell_of, counts)
        passed = counts.cumsum() - counts / 2 - (totals.cumsum() - totals)[cell_of]
        below.append((passed / np.where(totals > 0, totals, 1)[cell_of])[tie_of])
    return np.where(positive, below[0], 1 - below[1])


def column_aucs(
    bootstrap: Bootstrap,
    rows: Integers,
    positive: Mask,
    scores: Floats,
    weights: Floats | float = 1,
) -> Replicates:
    """Columns x replicates: how well each column of `scores` ranks that of `positive`.

    The replicates come from DeLong's linear form, so no resample has to be ranked.
    """
    size, sides = positive.shape[1], positive.ravel()
    columns, ranks = np.tile(np.arange(size), len(rows)), np.unique(scores, return_inverse=True)[1]
    amounts = np.broadcast_to(weights, len(rows)).repeat(size)
    sums, counts = (
        bootstrap.sums(2 * columns + sides, 2 * size, rows.repeat(size), values * amounts)
        for values in (placements(columns, sides, ranks.ravel(), amounts), 1)
    )
    means = (sums / np.where(counts > 0, counts, np.nan)).T.reshape(size, 2, -1)
    return means.sum(axis=1) - means[:, 0, :1]


def pearson(x: Floats, y: Floats, weights: Floats) -> Replicates:
    """Pearson's r for each row of `weights`; `x` and `y` are one row, or one for each."""
    total = weights.sum(axis=1)
    dx, dy = (values - (np.vecdot(weights, values) / total)[:, None] for values in (x, y))
    var_x, var_y, covariance = (
        np.einsum("rn,rn,rn->r", weights, *pair) / total for pair in ((dx, dx), (dy, dy), (dx, dy))
    )
    # Rounding leaves a constant with a tiny variance, whose r would look like a number.
    spread = np.where((var_x > 1e-20) & (var_y > 1e-20), np.sqrt(var_x * var_y), np.nan)
    return np.clip(covariance / spread, -1, 1)


def kendall(x: Floats, y: Floats) -> Replicates:
    """Kendall's tau-b between each row of `x` and the same row of `y`."""
    return np.array([_tau(*pair) for pair in zip(x, y, strict=True)])


def _tau(x: Floats, y: Floats) -> float:
    # Rounded, so that equal rates tie however they were summed.
    a, b = (np.sign((values[:, None] - values).round(10)) for values in (x, y))
    with np.errstate(invalid="ignore"):
        return (a * b).sum() / np.sqrt((a * a).sum() * (b * b).sum())


def midranks(values: Floats, weights: Floats) -> Floats:
    """Ranks within each resample, where a value of weight w stands w times."""
    order = np.argsort(values)
    passed = np.pad(weights.take(order, axis=1).cumsum(axis=1), ((0, 0), (1, 0)))
    below = np.searchsorted(values[order], values, side="left")
    up_to = np.searchsorted(values[order], values, side="right")
    return (passed.take(below, axis=1) + passed.take(up_to, axis=1)) / 2


def log_odds(probabilities: Floats, label: int) -> Floats:
    """The log odds of a class, which still rank the images whose probability rounds to 1."""
    score, rest = probabilities[:, label], np.delete(probabilities, label, axis=1).sum(axis=1)
    with np.errstate(divide="ignore"):
        return np.log(score) - np.log(np.where(score < 1 - 1e-9, 1 - score, np.minimum(rest, 1e-9)))
