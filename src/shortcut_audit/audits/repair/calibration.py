"""Restores the prevalence that a balanced fit has lost, and chooses the threshold again."""

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax, logit

from shortcut_audit.audits.repair.cells import Cells
from shortcut_audit.audits.repair.heads import Head
from shortcut_audit.core.metrics import Floats

# A pull towards the logits as they are. Without it, separable classes have no finite temperature.
STIFFNESS = 1e-4
# The least sensitivity and specificity that the threshold aims at.
Aim = tuple[float, float]


def calibration(logits: Floats, cells: Cells) -> Head:
    """A temperature and an offset for each class, for untied images with the real prevalence."""
    size, rows = logits.shape[1], np.arange(len(cells))
    weights = cells.weights * np.bincount(cells.labels, minlength=size)[cells.labels]
    weights, one_hot = weights / weights.sum(), np.eye(size)[cells.labels]

    def loss(values: Floats) -> tuple[float, Floats]:
        scaled = np.exp(values[0]) * logits
        logs = log_softmax(scaled + values[1:], axis=1)
        errors = weights[:, None] * (np.exp(logs) - one_hot)
        gradient = np.r_[(errors * scaled).sum(), errors.sum(axis=0)] + STIFFNESS * values
        return -weights @ logs[rows, cells.labels] + STIFFNESS * values @ values / 2, gradient

    values = minimize(loss, np.zeros(size + 1), jac=True, method="L-BFGS-B").x
    return Head(np.exp(values[0]) * np.eye(size), values[1:])


def chosen_threshold(probabilities: Floats, cells: Cells, aim: Aim) -> float | None:
    """The threshold at which both rates, on untied images, exceed their aims alike."""
    if probabilities.shape[1] > 2:
        return None
    distinct, ranks = np.unique(probabilities[:, 1], return_inverse=True)
    specificity, missed = (
        np.r_[0, np.bincount(ranks, own).cumsum()[:-1]] / own.sum()
        for own in (cells.weights * (cells.labels == label) for label in (0, 1))
    )
    rates = np.c_[1 - missed, specificity].clip(1e-6, 1 - 1e-6)
    best = (logit(rates) - logit(aim)).min(axis=1).argmax()
    return float(distinct[max(best - 1, 0) : best + 1].mean())


def rates_at(threshold: float, probabilities: Floats, cells: Cells) -> Aim:
    """The operating point of a declared threshold, which a repair then keeps."""
    is_right = (probabilities[:, 1] >= threshold) == cells.labels
    sensitivity, specificity = (
        float(
            np.average(is_right, weights=cells.weights * (cells.labels == label)).clip(0.01, 0.99)
        )
        for label in (1, 0)
    )
    return sensitivity, specificity
