"""Finds the subsets with the lowest loss, by mirror descent.

Membership is relaxed to s = sigmoid(theta), and theta is shifted after each step so that sum(s) is
the size: no penalty is needed. Each row is one problem, and all rows share a step's two products
with the correctness matrix.
"""

import numpy as np
from numpy.typing import NDArray

from shortcut_audit.audits.oodselect.config import Loss
from shortcut_audit.audits.oodselect.factors import Factors
from shortcut_audit.audits.oodselect.objective import Models, gradient, probit
from shortcut_audit.audits.oodselect.sizes import Quotas
from shortcut_audit.core.metrics import Floats

Scores = NDArray[np.float32]
MOMENTUM, CHECK_EVERY = 0.5, 3
SIZE_TOLERANCE, MOST_SHIFTS = 0.02, 50


def solve(
    answers: Factors,
    id_accuracy: Floats,
    tune: Models,
    quotas: Quotas,
    loss: Loss,
    steps: int,
    learning_rate: Floats,
    rounding: Floats,
) -> tuple[Scores, Floats]:
    """Returns each row's scores at its best step on `tune`, and the r at that step.

    `answers` and `id_accuracy` are the fitting models'.
    r is NaN if it was never defined. Fractional membership of many samples averages out noise that
    a real subset has. So `rounding` times the variance of drawing each sample with its probability
    s is added to the variance of the accuracies.
    """
    y, ease = probit(id_accuracy), answers.ease
    # The first step is along each sample's covariance with source accuracy.
    slopes = np.tile(y, (len(quotas.counts), 1))
    theta = np.zeros((len(slopes), len(ease)), np.float32)
    velocity, best, best_r = theta.copy(), theta.copy(), np.full(len(slopes), np.nan)
    for step in range(1, steps + 1):
        push = answers.pull(_centred(slopes))
        push *= (learning_rate / (push.std(axis=1) + 1e-12)).astype(np.float32)[:, None]
        velocity *= MOMENTUM
        velocity += push
        theta -= velocity
        shares = _shift_to_size(theta, quotas)
        if step % CHECK_EVERY == 0 or step in (1, steps):
            r = tune.correlation_on(quotas.top(theta))
            better = (loss_of(r, loss) < loss_of(best_r, loss)) | (step == 1)
            best[better], best_r[better] = theta[better], r[better]
        sizes = shares.sum(axis=1, dtype=np.float64)
        extra_variance = rounding * ((shares * (1 - shares)) @ (ease * (1 - ease))) / sizes**2
        slopes = gradient(answers.hits(shares) / sizes[:, None], id_accuracy, loss, extra_variance)
    return best, best_r


def loss_of(r: Floats, loss: Loss) -> Floats:
    """An undefined r is worse than any other."""
    return np.nan_to_num(r if loss == "r" else r**2, nan=2)


def _centred(slopes: Floats) -> Scores:
    """Removes the mean over models, which would only select easier or harder samples."""
    centred = slopes - slopes.mean(axis=1, keepdims=True)
    return (centred / (np.abs(centred).max(axis=1, keepdims=True) + 1e-30)).astype(np.float32)


def _shift_to_size(theta: Scores, quotas: Quotas) -> Scores:
    """Shifts each stratum of theta in place by Newton's method. Returns sigmoid(theta)."""
    shares = np.empty_like(theta)
    for stratum, counts in zip(quotas.strata, quotas.counts.T, strict=True):
        for row, count in enumerate(np.maximum(counts, 0.5)):
            logits = theta[row, stratum]
            for _ in range(MOST_SHIFTS):
                soft = 0.5 + 0.5 * np.tanh(0.5 * logits)  # Several times as fast as SciPy's expit.
                total = float(soft.sum())
                if abs(total - count) < SIZE_TOLERANCE * count:
                    break
                logits -= np.float32(
                    np.clip((total - count) / max(total - soft @ soft, 1e-6), -2, 2)
                )
            theta[row, stratum], shares[row, stratum] = logits, soft
    return shares
