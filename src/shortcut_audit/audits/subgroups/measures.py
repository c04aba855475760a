"""A model's rates, AUC and calibration in each cell of a partition, and the gaps between cells.

fairlearn's `MetricFrame` has the rates too, but its bootstrap is a hundred times as slow.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from shortcut_audit.audits.subgroups.evaluation import EvaluationSet, Partition
from shortcut_audit.core.bootstrap import Replicates, recentred
from shortcut_audit.core.checks import CLEAR_Z
from shortcut_audit.core.estimates import TOO_FEW, Contrast, Estimate, Mean, Proportion
from shortcut_audit.core.metrics import (
    CONFIDENCE_BINS,
    Floats,
    Integers,
    confidence_bins,
    decisions,
    placements,
)
from shortcut_audit.core.summaries import Row

# The groups that an interval needs: for a rate, in each class of an AUC, and for calibration.
FEWEST_FOR_RATE = 5
FEWEST_FOR_AUC = 10
FEWEST_FOR_CALIBRATION = 50
# An AUC is as precise as a rate from at most this many times the cases of its rarer class.
AUC_EFFICIENCY = 3
NO_CASE = "a class has no case here"
# What each gap is made of. `difference` is the mean change in TPR and FPR.
GAP_TERMS = {
    "sensitivity_gap": {"sensitivity": 1.0},
    "specificity_gap": {"specificity": 1.0},
    "difference": {"sensitivity": 0.5, "specificity": -0.5},
    "auc_gap": {"auc": 1.0},
    "calibration_gap": {"probability": 1.0},
    "overconfidence_gap": {"overconfidence": 1.0},
}
REPORTED = ("sensitivity", "specificity", "ppv", "npv", "auc")


class CellValue(NamedTuple):
    """A measure in one cell, or in all others."""

    statistic: Mean | None
    n: int
    reason: str | None
    # The value that the cell's mix of classes alone would give.
    expected: float = 0


@dataclass(frozen=True)
class Measure:
    """A ratio of sums. Each array has a row per cell, and replicates have a column per draw."""

    totals: Replicates
    counts: Replicates
    # As `EvaluationSet.sizes_by` gives them.
    sizes: Floats
    fewest: int = FEWEST_FOR_RATE
    expected: Floats | None = None
    # How many effective cases a unit of weight can be worth. None means that this is no proportion.
    efficiency: float | None = 1

    def level(self, cell: int) -> CellValue:
        expected = 0 if self.expected is None else self.expected[cell]
        count, (images, groups, squares) = self.counts[cell], self.sizes[cell].tolist()
        if not images:
            return CellValue(None, 0, NO_CASE)
        values = self.totals[cell] / np.where(count > 1e-6, count, np.nan)
        statistic, weight = Mean(values), float(count[0])
        if self.efficiency:
            # A few patients with most of the images count as few (Kish, 1965).
            effective = min(groups, weight**2 / squares)
            statistic = Proportion(values.round(12), effective, self.efficiency * weight)
        reason = TOO_FEW if groups < self.fewest else None
        return CellValue(statistic, int(images), reason, float(expected / count[0]))

    def others(self, counted: NDArray[np.bool_]) -> "Measure":
        """For each cell, the `counted` cells other than itself."""

        def rest(table: NDArray[Any]) -> NDArray[Any]:
            kept = (table.T * counted).T
            return kept.sum(axis=0) - kept

        expected = None if self.expected is None else rest(self.expected)
        totals, counts, sizes = map(rest, (self.totals, self.counts, self.sizes))
        return replace(self, totals=totals, counts=counts, sizes=sizes, expected=expected)


def _contrast(terms: Sequence[tuple[float, CellValue]]) -> Contrast | None:
    """Returns the weighted sum beyond what the mix of classes gives, if each term has a value."""
    known = [(weight, level.statistic) for weight, level in terms if level.statistic]
    expected = sum(weight * level.expected for weight, level in terms)
    return Contrast(known, -expected) if len(known) == len(terms) else None


@dataclass(frozen=True)
class MeasureTable:
    """Some measures for the cells of a partition. `keys` names their class and threshold."""

    partition: Partition
    measures: Mapping[str, Measure]
    keys: Row

    def scores(self) -> Iterator[Estimate]:
        sizes = np.bincount(self.partition.codes, minlength=len(self.partition))
        for cell, keys in enumerate(self.partition.keys):
            for metric in (name for name in REPORTED if name in self.measures):
                statistic, n, reason, _ = self._levels[metric][cell]
                n = int(sizes[cell]) if metric == "auc" else n
                if metric in ("ppv", "npv") and not n:
                    reason = "the model never predicts that class"
                yield Estimate(metric, n, statistic, reason, keys | self.keys)

    def gaps(self) -> Iterator[Estimate]:
        """Compares each cell with all others."""
        named = np.flatnonzero(~self.partition.blank).tolist()
        others = {name: self._rest(name, measure) for name, measure in self.measures.items()}
        for cell, keys in enumerate(self.partition.keys):
            rest = [other for other in named if other != cell] if len(named) < 3 else named
            if len(rest) == 1 and rest[0] < len(self.partition.keys) and len(keys) == 2:
                keys = keys | {"reference": self.partition.keys[rest[0]]["level"]}
            for metric in self._gap_metrics if rest else []:
                # Between two levels, the one difference is that of the second from the first.
                if not (metric == "difference" and "reference" in keys and named[:-1] == [cell]):
                    reference = {name: others[name].level(cell) for name in GAP_TERMS[metric]}
                    yield self._gap(metric, cell, reference, keys)

    def extremes(self) -> Iterator[Estimate]:
        """Compares the lowest cell with the highest: many low cells each look close to the rest."""
        size = len(self.partition)
        if size < 3 and not self.partition.blank.any():
            return
        for metric in self._gap_metrics:
            bounds = np.array([self._bounds(metric, cell) for cell in range(size)])
            if np.isfinite(bounds[:, 0]).sum() > 1:
                low, high = int(np.nanargmin(bounds[:, 1])), int(np.nanargmax(bounds[:, 0]))
                reference = {name: self._levels[name][high] for name in GAP_TERMS[metric]}
                keys = self.partition.keys[low] | {"reference": self.partition.keys[high]["level"]}
                if low != high:
                    gap = self._gap(metric, low, reference, keys)
                    yield replace(gap, candidates=size * (size - 1) // 2)

    def _rest(self, name: str, measure: Measure) -> Measure:
        # A mean of AUCs is no better than its noisiest term.
        steady = measure.sizes[:, 1] >= measure.fewest if name == "auc" else True
        return measure.others(~self.partition.blank & steady)

    def _gap(
        self, metric: str, cell: int, reference: Mapping[str, CellValue], keys: Row
    ) -> Estimate:
        cell_values = {name: self._levels[name][cell] for name in GAP_TERMS[metric]}
        terms = [
            (side * weight, levels[name])
            for side, levels in ((1, cell_values), (-1, reference))
            for name, weight in GAP_TERMS[metric].items()
        ]
        n, keys = sum(level.n for level in cell_values.values()), keys | self.keys
        if not (contrast := _contrast(terms)):
            is_here = all(level.statistic for level in cell_values.values())
            lack = "a class has no case elsewhere" if is_here else NO_CASE
            return Estimate(metric, n, None, lack, keys)
        reason = TOO_FEW if any(level.reason for _, level in terms) else None
        return Estimate(metric, n, contrast, reason, keys)

    def _bounds(self, metric: str, cell: int) -> tuple[float, float]:
        terms = [(weight, self._levels[name][cell]) for name, weight in GAP_TERMS[metric].items()]
        if any(level.reason for _, level in terms) or not (contrast := _contrast(terms)):
            return np.nan, np.nan
        return contrast.bounds(CLEAR_Z)

    @cached_property
    def _gap_metrics(self) -> list[str]:
        return [metric for metric, parts in GAP_TERMS.items() if set(parts) <= set(self.measures)]

    @cached_property
    def _levels(self) -> dict[str, list[CellValue]]:
        cells = range(len(self.partition))
        return {name: list(map(measure.level, cells)) for name, measure in self.measures.items()}


class OneAgainstRest:
    """One class against the others, in each cell of a partition."""

    def __init__(self, cases: EvaluationSet, partition: Partition, label: int) -> None:
        self.cases, self.partition = cases, partition
        self._positive, self._size = cases.labels == label, 2 * len(partition)
        self._counts, self._sizes = self._sums(1), self._sizes_by(self._positive)
        # A mistake that no label shows may stand for as many images as the heaviest does.
        self._efficiency = 1 / float(np.max(cases.weights))

    def at_threshold(self, y_pred: NDArray[np.bool_], keys: Row) -> MeasureTable:
        correct, (negatives, positives) = y_pred == self._positive, self._counts
        # Mistakes are fewer than hits, and so quicker to sum.
        true_negatives, true_positives = self._counts - self._sums(1.0 - correct)
        rate, by_prediction = partial(Measure, efficiency=self._efficiency), self._sizes_by(y_pred)
        flagged = true_positives + negatives - true_negatives
        expected = self._expected(correct)[0]
        measures = {
            "sensitivity": rate(true_positives, positives, self._sizes[1]),
            "specificity": rate(true_negatives, negatives, self._sizes[0], expected=expected),
            "ppv": rate(true_positives, flagged, by_prediction[1]),
            "npv": rate(true_negatives, positives + negatives - flagged, by_prediction[0]),
        }
        return MeasureTable(self.partition, measures, keys)

    def of_scores(self, scores: Floats, ranks: Integers, keys: Row) -> MeasureTable:
        """The measures that need no threshold. `ranks` numbers distinct scores in rising order."""
        error = scores - self._positive
        measures = {
            "auc": self.auc(ranks),
            "probability": self._mean(error),
            "overconfidence": self._mean(np.where(scores >= 0.5, error, -error)),
        }
        return MeasureTable(self.partition, measures, keys)

    def auc(self, ranks: Integers) -> Measure:
        """The replicates come from DeLong's linear form, so no resample has to be ranked."""
        counts = self._counts
        shares = placements(self.partition.codes, self._positive, ranks, self.cases.weights)
        sums = self._sums(shares)
        means = sums / counts.clip(min=1)
        means = np.where(counts > 0, means, means[..., :1])
        areas, weights = means.sum(axis=0) - means[0, :, :1], counts[..., :1].min(axis=0)
        weights = np.broadcast_to(weights, areas.shape)
        sizes = self._sizes[counts[..., 0].argmin(axis=0), np.arange(len(self.partition))]
        sizes[:, 1] = self._sizes[..., 1].min(axis=0)
        expected = self._expected(shares)[0] / counts[0, :, 0].clip(min=1) * weights[:, 0]
        efficiency = AUC_EFFICIENCY * self._efficiency
        return Measure(areas * weights, weights, sizes, FEWEST_FOR_AUC, expected, efficiency)

    def _mean(self, values: Floats) -> Measure:
        """Subtracts the mean of each image's class, so that a cell's prevalence has no effect."""
        residuals, codes = values - self.cases.mean_of_class(values), self.partition.codes
        totals, counts = self.cases.sums(codes, len(self.partition), residuals), self._counts.sum(0)
        return Measure(totals, counts, self._sizes.sum(0), FEWEST_FOR_CALIBRATION, None, None)

    def _expected(self, values: Floats | NDArray[np.bool_]) -> Floats:
        """Some classes are easily taken for this one, so their mix moves a specificity or AUC."""
        means = self.cases.mean_of_class(values) * self.cases.weights
        sums = np.bincount(self._cells(self._positive), means, self._size)
        return sums.reshape(2, -1).astype(float)

    def _sums(self, values: Floats | float) -> Replicates:
        """The shape is (the rest, the class) x cells x replicates."""
        sums = self.cases.sums(self._cells(self._positive), self._size, values)
        return sums.reshape(2, len(self.partition), -1)

    def _sizes_by(self, side: NDArray[np.bool_]) -> Floats:
        sizes = self.cases.sizes_by(self._cells(side), self._size)
        return sizes.reshape(2, len(self.partition), -1)

    def _cells(self, side: NDArray[np.bool_]) -> Integers:
        return self.partition.codes + len(self.partition) * side


def calibration(
    cases: EvaluationSet, partition: Partition, probabilities: Floats
) -> Iterator[Estimate]:
    """The expected calibration error (Guo et al., ICML 2017), and what chance alone would give."""
    confidence, size = probabilities.max(axis=1), len(partition)
    cells = partition.codes * CONFIDENCE_BINS + confidence_bins(confidence)
    gaps = (decisions(probabilities) == cases.labels) - confidence
    errors, variances = (
        cases.sums(cells, size * CONFIDENCE_BINS, values).reshape(size, CONFIDENCE_BINS, -1)
        for values in (gaps, confidence * (1 - confidence))
    )
    counts = cases.sums(partition.codes, size)
    sizes, groups, _ = cases.sizes_by(partition.codes, size).T
    for cell, keys in enumerate(partition.keys):
        n, images = int(sizes[cell]), counts[cell].clip(min=1)
        error = recentred(np.abs(errors[cell]).sum(axis=0) / images)
        floor = np.sqrt(2 / np.pi * variances[cell]).sum(axis=0) / images
        for metric, values in (("calibration_error", error), ("calibration_floor", floor)):
            if groups[cell] < FEWEST_FOR_CALIBRATION:
                yield Estimate(metric, n, None, TOO_FEW, keys)
            else:
                yield Estimate(metric, n, Proportion(values, int(groups[cell])), None, keys)
