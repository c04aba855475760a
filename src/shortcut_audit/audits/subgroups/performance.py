"""Measures one task's performance on the unedited test images."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from shortcut_audit.audits.subgroups.evaluation import EvaluationSet, Partition
from shortcut_audit.audits.subgroups.measures import MeasureTable, OneAgainstRest, calibration
from shortcut_audit.core.estimates import Estimate, Increasing, Proportion
from shortcut_audit.core.metrics import Floats, Integers, log_odds
from shortcut_audit.core.tasks import Task

# These groups of a quantity are so many that they get only their rates.
RATES_ONLY = ("band", "end", "value")
RATES = ("sensitivity", "specificity")


@dataclass(frozen=True)
class PartitionEstimates:
    """The estimates for one partition."""

    partition: Partition
    scores: list[Estimate]
    tables: list[MeasureTable]

    @cached_property
    def gaps(self) -> list[Estimate]:
        return [gap for table in self.tables for gap in table.gaps()]

    @property
    def extremes(self) -> list[Estimate]:
        return [estimate for table in self.tables for estimate in table.extremes()]


@dataclass(frozen=True)
class Performance:
    cases: EvaluationSet
    # The task at each of its operating points.
    points: Sequence[Task]
    probabilities: Floats

    def of(self, partition: Partition) -> PartitionEstimates:
        task, tables, rates_only = self.points[0], [], partition.kind in RATES_ONLY
        for label, ranks in self.ranks.items():
            view = OneAgainstRest(self.cases, partition, label)
            class_keys = {"class_name": task.classes[label]}
            for point, y_pred in zip(self.points, self.decisions, strict=True):
                keys = class_keys | {"threshold": point.threshold}
                tables.append(view.at_threshold(y_pred == label, keys))
            if not rates_only:
                named = {} if task.is_binary else class_keys
                tables.append(view.of_scores(self.probabilities[:, label], ranks, named))
        scores = [estimate for table in tables for estimate in table.scores()]
        if not (task.is_binary or rates_only):
            areas = [estimate for estimate in scores if estimate.metric == "auc"]
            size = len(partition.keys)
            scores += (_mean_auc(areas[cell::size]) for cell in range(size))
        if not (rates_only or partition.kind == "bin"):
            scores += calibration(self.cases, partition, self.probabilities)
        return PartitionEstimates(partition, scores, tables)

    @cached_property
    def decisions(self) -> list[Integers]:
        return [point.decide(self.probabilities) for point in self.points]

    @cached_property
    def ranks(self) -> dict[int, Integers]:
        return {
            label: np.unique(log_odds(self.probabilities, label), return_inverse=True)[1]
            for label in self.points[0].positives
        }


def at_prevalence(sensitivity: Estimate, specificity: Estimate, share: float) -> Iterator[Estimate]:
    """The PPV and NPV where this share of the images is positive, by Bayes' rule."""

    def ppv(hit: float, rejection: float) -> float:
        return _share(share * hit, (1 - share) * (1 - rejection))

    def npv(hit: float, rejection: float) -> float:
        return _share((1 - share) * rejection, share * (1 - hit))

    n, reason = sensitivity.n + specificity.n, sensitivity.reason or specificity.reason
    rates = [rate.statistic for rate in (sensitivity, specificity) if rate.statistic]
    for function in (ppv, npv):
        statistic = Increasing(function, rates) if len(rates) == 2 else None
        yield Estimate(f"{function.__name__}_in_use", n, statistic, reason, sensitivity.keys)


def _share(correct: float, incorrect: float) -> float:
    return correct / (correct + incorrect) if correct else 0


def _mean_auc(areas: Sequence[Estimate]) -> Estimate:
    """The mean over the classes of each one's AUC against the rest."""
    keys = {key: value for key, value in areas[0].keys.items() if key != "class_name"}
    known = [area.statistic for area in areas if isinstance(area.statistic, Proportion)]
    reason, mean = next((area.reason for area in areas if area.reason), None), None
    if len(known) == len(areas):
        replicates = np.mean([area.replicates for area in known], axis=0)
        mean = Proportion(replicates, min(area.groups for area in known))
    return Estimate("auc", areas[0].n, mean, reason, keys)
