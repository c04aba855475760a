"""A random-effects model of a rate: how much it varies between sites, and what a further one gets.

Small sites each rule out little, and yet together they show the spread. Its estimate is Paule and
Mandel's (1982), and its interval the Q-profile (Viechtbauer, 2007). The range at a further site
allows for the spread's own uncertainty (Nagashima et al., 2019).
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from scipy.optimize import nnls
from scipy.special import fdtri, ndtr

from shortcut_audit.audits.subgroups.evaluation import EvaluationSet, Partition
from shortcut_audit.audits.subgroups.performance import RATES
from shortcut_audit.core.estimates import Bounds, Estimate, Stated, Statistic
from shortcut_audit.core.metrics import Floats, Integers, Mask
from shortcut_audit.core.tasks import Task
from shortcut_audit.data.levels import BLANK, OTHERS

# Two levels say next to nothing of a third.
FEWEST_LEVELS = 3
# With fewer levels, the spread adds nothing to the gap between the lowest and the highest.
FEWEST_TO_JUDGE = 5
# The standard deviations that are tried. No rate can have a larger one.
DEVIATIONS = np.linspace(0, 0.5, 251)
# So many draws give the ends of a range to within a point.
DRAWS = 4000


@dataclass(frozen=True)
class Heterogeneity(Statistic):
    """The standard deviation of the levels' true rates."""

    rates: Floats
    # Each rate's sampling variance, and the degrees of freedom that these were estimated with.
    variances: Floats
    freedom: int

    @property
    def value(self) -> float:
        return float(self._deviation_at(1))

    def bounds(self, z: float) -> Bounds:
        low, high = self._quantile(ndtr(np.array([-z, z])))
        return float(low), float(high)

    @cached_property
    def further(self) -> Stated:
        """The mean rate, with the range that holds a further level's 95% of the time."""
        random = np.random.default_rng(0)
        deviations = self._quantile(np.linspace(0, 1, DRAWS + 2)[1:-1])
        means, errors = (np.interp(deviations, DEVIATIONS, own) for own in self._fits[:2])
        means = (means + errors * random.normal(size=DRAWS)).clip(1e-4, 1 - 1e-4)
        # A beta distribution keeps a rate between 0 and 1.
        size = (means * (1 - means) / (deviations**2 + 1e-9) - 1).clip(min=0.1)
        low, high = np.quantile(random.beta(means * size, (1 - means) * size), [0.025, 0.975])
        return Stated(float(np.interp(self.value, DEVIATIONS, self._fits[0])), low, high)

    def _quantile(self, shares: Floats) -> Floats:
        return self._deviation_at(fdtri(len(self.rates) - 1, self.freedom, 1 - shares))

    def _deviation_at(self, mean_square: Floats | float) -> Floats:
        return np.asarray(np.interp(-mean_square, -self._fits[2], DEVIATIONS))

    @cached_property
    def _fits(self) -> tuple[Floats, Floats, Floats]:
        """For each of the deviations: the mean, its standard error, and Q per degree of freedom."""
        weights = 1 / (self.variances + DEVIATIONS[:, None] ** 2)
        means = weights @ self.rates / weights.sum(axis=1)
        squares = np.vecdot(weights, (self.rates - means[:, None]) ** 2)
        return means, weights.sum(axis=1) ** -0.5, squares / (len(self.rates) - 1)


def spreads(
    cases: EvaluationSet, partition: Partition, task: Task, probabilities: Floats
) -> Iterator[Estimate]:
    """Yields each class's `sensitivity_spread` and `specificity_spread`."""
    named = [n for n, keys in enumerate(partition.keys) if keys["level"] not in (BLANK, OTHERS)]
    is_named, y_pred = np.isin(partition.codes, named), task.decide(probabilities)
    for label in task.positives if len(named) >= FEWEST_LEVELS else []:
        positive = cases.labels == label
        correct = ((y_pred == label) == positive).astype(float)
        keys = {"attribute": partition.keys[0]["attribute"], "threshold": task.threshold}
        keys["class_name"] = task.classes[label]
        for rate, side in zip(RATES, (positive & is_named, ~positive & is_named), strict=True):
            if side.any() and (spread := _spread(cases, partition.codes, side, correct)):
                yield Estimate(f"{rate}_spread", int(side.sum()), spread, None, keys)


def at_a_further_level(estimate: Estimate) -> Estimate:
    assert isinstance(estimate.statistic, Heterogeneity)
    metric = f"further_{estimate.metric.removesuffix('_spread')}"
    return Estimate(metric, estimate.n, estimate.statistic.further, None, estimate.keys)


def _spread(
    cases: EvaluationSet, codes: Integers, rows: Mask, correct: Floats
) -> Heterogeneity | None:
    """Each patient counts once, and the variance between patients is pooled over the levels."""
    weights, size = cases.image_weights[rows], codes.max() + 1
    # Some classes are easily taken for this one, so their mix alone would spread a specificity.
    overall = np.average(correct[rows], weights=weights)
    values = (correct - cases.mean_of_class(correct))[rows] + overall
    patients, keys = pd.factorize(cases.groups[rows] * size + codes[rows])
    levels, images = pd.factorize(keys % size)[0], np.bincount(patients)
    means = np.bincount(patients, weights * values) / np.bincount(patients, weights)
    weights, counts = np.bincount(patients, weights) / images, np.bincount(levels)
    if len(counts) < FEWEST_LEVELS or len(means) < 2 * len(counts):
        return None
    totals = np.bincount(levels, weights)
    rates = np.bincount(levels, weights * means) / totals
    squares = (weights * (means - rates[levels])) ** 2
    # A patient's mean varies less if it is of more images. The level's own mean takes a share.
    terms = np.c_[np.ones(len(means)), 1 / images]
    parts = nnls(terms * (1 - 1 / counts[levels, None]), squares)[0]
    # Where no patient differs, one more might have.
    variances = np.bincount(levels, (terms @ parts).clip(min=1 / len(means))) / totals**2
    return Heterogeneity(rates, variances, len(means) - len(counts))
