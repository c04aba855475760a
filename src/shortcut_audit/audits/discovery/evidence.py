"""Estimates what a factor does to the model, and whether the label accounts for that."""

import math
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.optimize import brentq
from scipy.special import expit, ndtr, ndtri

from shortcut_audit.core.bootstrap import Bootstrap, Replicates
from shortcut_audit.core.estimates import (
    FULL_WEIGHT,
    TOO_FEW,
    Change,
    Estimate,
    Increasing,
    Mean,
    Proportion,
)
from shortcut_audit.core.metrics import Floats, Integers, Mask, placements

# With fewer groups in a cell, the bootstrap gives no usable interval.
FEWEST_GROUPS = 5
# A smaller excess of positives is too near zero to take a share of.
LEAST_SURPLUS = 0.01


@dataclass(frozen=True)
class Evidence:
    """Sets one factor against one outcome. Members are the images with the higher score."""

    bootstrap: Bootstrap
    groups: Integers
    # 1 for the images of the outcome's class, 0 for the others, and -1 without a label.
    sides: Integers
    members: Mask
    held_out: Mask

    def gap(self, metric: str, values: NDArray[np.generic]) -> Estimate:
        """Estimates the members' mean minus the others', within each side, on held-out groups."""
        known = self.held_out & (self.sides >= 0)
        gaps = self._gaps(values, [known & (self.sides == side) for side in (0, 1)])
        if len(gaps) < 2 and sum(size for _, size in gaps) < FULL_WEIGHT:
            # A rare factor may have enough groups only on both sides together.
            means = pd.Series(values[known], dtype=float).groupby(self.sides[known]).mean()
            gaps = self._gaps(values - means.reindex(self.sides).to_numpy(), [known])
        if not gaps:
            return Estimate(metric, int(known.sum()), None, TOO_FEW)
        replicates, sizes = zip(*gaps, strict=True)
        weights = np.minimum(sizes, FULL_WEIGHT)
        return Estimate(metric, int(known.sum()), Mean(np.average(replicates, 0, weights)))

    def change(self, rows: Integers, changes: Floats) -> Estimate:
        """Estimates the mean of the changes in TPR and FPR, from these rows' paired changes."""
        sides = [self.sides[rows] == side for side in (0, 1)]
        sides = [side for side in sides if self._groups_in(rows[side]) >= FEWEST_GROUPS]
        if not sides:
            return Estimate("rate_change", len(rows), None, TOO_FEW)
        means = [self.bootstrap.mean(changes[side], rows[side]) for side in sides]
        sizes = [self._groups_in(rows[side]) for side in sides]
        return Estimate("rate_change", len(rows), Change(np.mean(means, axis=0), sizes))

    def separation(self, metric: str, levels: Floats) -> Estimate:
        """Estimates how empty the range between level 0 and level 1 is, compared with level 1.

        It is 1 where no image lies between, and at most about 0 for the tail of a single hump.
        It uses the searched images too, and so is slightly optimistic.
        """
        between, at_full = (np.abs(levels - centre) < 0.2 for centre in (0.55, 1))
        share = self._share(metric, at_full, between | at_full)
        scaled = share.statistic and Increasing(lambda value: 2 * value - 1, [share.statistic])
        return replace(share, statistic=scaled)

    def off_class(self, levels: Floats) -> list[Estimate]:
        """Describes the images that look like the other class. Members have level 1, others 0."""
        of_negatives = np.where(self.sides == 0, levels, np.nan)
        of_both = np.where(self.sides == 1, 1 - levels, of_negatives)
        return [
            self._share("strays", levels > 0.8, self.sides == 0),
            self.separation("stray_separation", of_both),
            self.separation("negative_separation", of_negatives),
        ]

    def label_gap(self) -> Estimate:
        """Estimates the members' share of the positives, less their share of the negatives."""
        negatives, positives = sides = [self.sides == side for side in (0, 1)]
        if min(map(self._groups_in, sides)) < FEWEST_GROUPS:
            return Estimate("label_gap", len(self.sides), None, TOO_FEW)
        gap = self._mean(self.members, positives) - self._mean(self.members, negatives)
        return Estimate("label_gap", len(self.sides), Mean(gap))

    def auc(self, metric: str, scores: Floats, among: Mask) -> Estimate:
        """Estimates the model's AUC among some of the images."""
        rows = np.flatnonzero(among & (self.sides >= 0))
        cells = [among & (self.sides == side) for side in (0, 1)]
        if (groups := min(map(self._groups_in, cells))) < FEWEST_GROUPS:
            return Estimate(metric, len(rows), None, TOO_FEW)
        shares, ranks = np.zeros(len(scores)), np.unique(scores[rows], return_inverse=True)[1]
        shares[rows] = placements(np.zeros_like(rows), self.sides[rows] == 1, ranks)
        first, second = (self._mean(shares, cell) for cell in cells)
        return Estimate(metric, len(rows), Change(first + second - first[0], [groups]))

    def label_share(self, scores: Floats, least_auc: float, saw_labels: bool) -> Estimate:
        """Estimates how much of the members' higher score their labels explain.

        A sign of the disease goes with the label as much as the score suggests, which gives 1. A
        factor that only the model follows gives 0. The searched groups count too, unless their
        labels helped to choose the factor.
        """
        known = (self.sides >= 0) & (self.held_out | (not saw_labels))
        cells = [known & (self.members == member) for member in (1, 0)]
        count, positive = int(known.sum()), self.sides == 1
        sides = (known & (self.sides == side) for side in (0, 1))
        if min(map(self._groups_in, [*cells, *sides])) < FEWEST_GROUPS:
            return Estimate("label_share", count, None, TOO_FEW)
        expected = self._expected(scores, known, least_auc)
        surplus = expected[cells[0]].mean() - expected[cells[1]].mean()
        if not surplus > LEAST_SURPLUS:
            return Estimate("label_share", count, None, "the members hardly score higher")
        residuals = [self._mean(positive - expected, cell) for cell in cells]
        # Where hardly any member is positive, resamples show too little of the variance.
        chance = sum((expected * (1 - expected))[c].mean() / c.sum() for c in cells)
        shortfall = _at_least(residuals[0] - residuals[1], chance)
        return Estimate("label_share", count, Mean(1 + shortfall / surplus))

    def _expected(self, scores: Floats, known: Mask, least_auc: float) -> Floats:
        """Returns the probability of the class, if the label follows the score alike everywhere.

        A model that sees nothing else would give a flat curve, and so excuse any factor. So the
        curve is at least as steep as that of a model with the least acceptable AUC.
        """
        from sklearn.linear_model import LogisticRegression  # Slow to import.

        predictors, positive = np.c_[scores, self.members][known], self.sides[known]
        slope = LogisticRegression().fit(predictors, positive).coef_[0, 0]
        logits = max(slope, math.sqrt(2) * ndtri(least_auc)) * scores
        bound = np.abs(logits).max() + 20
        offset = brentq(lambda x: expit(logits[known] + x).mean() - positive.mean(), -bound, bound)
        return expit(logits + offset)

    def _gaps(
        self, values: NDArray[np.generic], strata: list[Mask]
    ) -> list[tuple[Replicates, int]]:
        """Returns the gap in each stratum that has enough groups, and its smaller cell's size."""
        pairs = [(stratum & self.members, stratum & ~self.members) for stratum in strata]
        return [
            (self._mean(values, members) - self._mean(values, others), size)
            for members, others in pairs
            if (size := min(map(self._groups_in, (members, others)))) >= FEWEST_GROUPS
        ]

    def _share(self, metric: str, values: Mask, cell: Mask) -> Estimate:
        count, groups = int(cell.sum()), self._groups_in(cell)
        if groups < FEWEST_GROUPS:
            return Estimate(metric, count, None, TOO_FEW)
        return Estimate(metric, count, Proportion(self._mean(values, cell), groups, count))

    def _mean(self, values: NDArray[np.generic], cell: Mask) -> Replicates:
        rows = np.flatnonzero(cell)
        sums, counts = (
            self.bootstrap.sums(np.zeros_like(rows), 1, rows, amounts)[:, 0]
            for amounts in (values[rows], 1)
        )
        return sums / np.where(counts > 0, counts, np.nan)

    def _groups_in(self, rows: Mask | Integers) -> int:
        return len(np.unique(self.groups[rows]))


def p_value(estimate: Estimate, null: float = 0) -> float:
    """Returns the one-sided p-value for a value above `null`. It is 1 without an estimate."""
    if not isinstance(estimate.statistic, Mean):
        return 1
    return float(ndtr((null - estimate.value) / math.sqrt(estimate.statistic.variance + 1e-18)))


def _at_least(replicates: Replicates, variance: float) -> Replicates:
    """Spreads the resamples until they have at least this variance."""
    factor = math.sqrt(variance / (Mean(replicates).variance + 1e-18))
    return replicates[0] + max(factor, 1) * (replicates - replicates[0])
