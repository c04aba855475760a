"""The operating points at which a model is judged."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray
from scipy.special import logit

from shortcut_audit.core.limits import Limits, Requirements
from shortcut_audit.core.metrics import Floats, Integers
from shortcut_audit.core.tasks import Task

DEFAULT_THRESHOLD = 0.5
# The default threshold is usable if it gets at least this share of each class right.
MIN_USABLE_RATE = 0.5
# Rounding a threshold may cost this much of its margin, on the logit scale.
ROUNDING_COST = 0.05


def operating_points(
    task: Task, labels: Integers, probabilities: Floats, requirements: Requirements, limits: Limits
) -> list[Task]:
    """The model has to pass at the first operating point.

    Calibrated scores for a rare disease hardly ever reach 0.5, and a model that flags nothing
    shows no gap. So without a declared threshold, a usable one is chosen where 0.5 is not usable.
    """
    if not task.is_binary or task.threshold is not None:
        return [task]
    default, positive = replace(task, threshold=DEFAULT_THRESHOLD), labels == 1
    scores = probabilities[:, 1]
    required = least_rates(task, requirements, limits)
    if positive.all() or not positive.any():
        return [default]
    if (
        _rates(positive, scores, np.array([DEFAULT_THRESHOLD]))[0]
        >= np.maximum(required, MIN_USABLE_RATE)
    ).all():
        return [default]
    chosen = replace(task, threshold=_balanced(positive, scores, required))
    is_same = (chosen.decide(probabilities) == default.decide(probabilities)).all()
    return [default] if is_same else [chosen, default]


def least_rates(task: Task, requirements: Requirements, limits: Limits) -> tuple[float, float]:
    """The least sensitivity and specificity for the second class."""
    sensitivity, specificity = (
        requirements.of(rate, task, 1) or limits.rate for rate in ("sensitivity", "specificity")
    )
    return sensitivity, specificity


def _balanced(positive: NDArray[np.bool_], scores: Floats, required: tuple[float, float]) -> float:
    """The threshold at which both rates clear their minima alike. Equal minima give equal rates."""

    def margins(thresholds: Floats) -> Floats:
        rates = _rates(positive, scores, thresholds).clip(1e-6, 1 - 1e-6)
        return (logit(rates) - logit(required)).min(axis=1)

    distinct = np.unique(scores)
    between = np.r_[distinct[0], (distinct[1:] + distinct[:-1]) / 2]
    best = between[margins(between).argmax()]
    rounded = np.array([float(f"{best:.{digits}g}") for digits in range(2, 18)])
    costs = margins(rounded)[-1] - margins(rounded)
    return float(rounded[(costs <= ROUNDING_COST).argmax()])


def _rates(positive: NDArray[np.bool_], scores: Floats, thresholds: Floats) -> Floats:
    """Thresholds x (sensitivity, specificity)."""
    missed, rejected = (
        np.searchsorted(np.sort(scores[side]), thresholds) / side.sum()
        for side in (positive, ~positive)
    )
    return np.column_stack([1 - missed, rejected])
