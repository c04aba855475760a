"""Measures a model's group-balanced AUC, and how far its decisions depend on the shortcuts."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from shortcut_audit.audits.repair.results import CHANGE, CONTROL, SUMMARY_KEYS
from shortcut_audit.audits.repair.splits import FEWEST_GROUPS, Strata
from shortcut_audit.core.bootstrap import DRAWS, Bootstrap, Replicates
from shortcut_audit.core.estimates import FULL_WEIGHT, Change, Estimate, Mean, Proportion
from shortcut_audit.core.metrics import (
    Floats,
    Integers,
    Mask,
    column_aucs,
    log_odds,
    positive_classes,
)
from shortcut_audit.core.summaries import summary_table
from shortcut_audit.core.tasks import Task
from shortcut_audit.edits.config import perturbation_in

# The metrics that a repair should bring to zero.
DEPENDENCES = ("difference", "rate_change", "flipped")
# A repair may go past zero by this share of what it removes.
OVERSHOOT = 0.25


class Key(NamedTuple):
    metric: str
    attribute: str | None = None
    level: str | None = None
    class_name: str | None = None
    test: str | None = None


BALANCED_AUC = Key("untied_auc")


class Score(NamedTuple):
    replicates: Replicates
    # The images and the groups behind it.
    n: int
    groups: int


class Pairs(NamedTuple):
    """The features or the scores of two versions of the images at the positions `rows`."""

    name: str
    rows: Integers
    before: Floats
    after: Floats

    def among(self, mask: Mask) -> "Pairs":
        """Keeps the masked images. The rows are then positions among those."""
        kept = mask[self.rows]
        rows = mask.cumsum()[self.rows[kept]] - 1
        return Pairs(self.name, rows, self.before[kept], self.after[kept])


@dataclass(frozen=True)
class Predictions:
    probabilities: Floats
    threshold: float | None
    edited: Sequence[Pairs]


class Evaluator:
    """Scores models on the same images and the same resamples, so that they can be compared."""

    def __init__(self, strata: Strata, seed: int, draws: int = DRAWS) -> None:
        self.strata, self.bootstrap = strata, Bootstrap(strata.groups, seed, draws)

    def __call__(self, predictions: Predictions) -> dict[Key, Score]:
        task = Task(tuple(self.strata.classes), predictions.threshold)
        decisions, every = task.decide(predictions.probabilities), np.arange(len(self.strata))
        # Real images may carry a marker too. Where all carry it, it tells nothing of the label.
        versions = [
            (edited.rows, edited.after)
            for edited in predictions.edited
            if len(set(self.strata.labels[edited.rows])) == len(task.classes)
        ] or [(every, predictions.probabilities)]
        if any(perturbation_in(edited.name) for edited in predictions.edited):
            versions.append((every, predictions.probabilities))
        balanced = _mean_of([self._auc(*version, self.strata.weights) for version in versions])
        scores = {
            Key("auc"): self._auc(every, predictions.probabilities, np.ones(len(every))),
            BALANCED_AUC: balanced._replace(n=len(every)),
        }
        for label in task.positives:
            flagged = decisions == label
            scores |= self._rates(label, flagged)
            for name, rows, *pair in predictions.edited:
                before, after = (task.decide(version) == label for version in pair)
                changes = {"rate_change": 1.0 * after - before}
                if perturbation_in(name):  # Noise may move as many decisions up as down.
                    changes["flipped"] = 1.0 * (after != before)
                for metric, values in changes.items():
                    if means := [side for side in self._sides(label, rows, values) if side]:
                        key = Key(metric, class_name=task.classes[label], test=name)
                        scores[key] = _mean_of(means)
        return scores

    def _auc(self, rows: Integers, probabilities: Floats, weights: Floats) -> Score:
        labels, positives = self.strata.labels[rows], positive_classes(probabilities.shape[1])
        scores = np.column_stack([log_odds(probabilities, label) for label in positives])
        areas = column_aucs(
            self.bootstrap, rows, labels[:, None] == positives, scores, weights[rows]
        )
        return Score(areas.mean(axis=0).round(12), len(rows), self._groups_in(rows))

    def _groups_in(self, rows: Integers) -> int:
        return len(pd.unique(self.strata.groups[rows]))

    def _rates(self, label: int, flagged: np.ndarray) -> Iterator[tuple[Key, Score]]:
        strata, name = self.strata, self.strata.classes[label]
        subgroups = [(None, None, np.ones(len(strata), bool))]
        subgroups += [(a, v, own == v) for a, own in strata.levels.items() for v in own.categories]  # type: ignore[misc]
        for attribute, level, members in subgroups:
            rows = np.flatnonzero(members)
            hits, alarms = self._sides(label, rows, flagged[rows])
            if hits:
                yield Key("sensitivity", attribute, level, name), hits
            if alarms:
                rejections = alarms._replace(replicates=1 - alarms.replicates)
                yield Key("specificity", attribute, level, name), rejections
            if attribute:
                rest = np.flatnonzero(~members & (strata.levels[attribute].codes >= 0))
                both = zip((hits, alarms), self._sides(label, rest, flagged[rest]), strict=True)
                if gaps := [
                    Score(own.replicates - other.replicates, own.n, min(own.groups, other.groups))
                    for own, other in both
                    if own and other
                ]:
                    weights = [min(gap.groups, FULL_WEIGHT) for gap in gaps]
                    yield Key("difference", attribute, level, name), _mean_of(gaps, weights)

    def _sides(self, label: int, rows: Integers, values: np.ndarray) -> list[Score | None]:
        """Averages the values in the class and outside it, where there are enough groups."""
        outside = (self.strata.labels[rows] != label).astype(np.intp)
        sums, counts = (self.bootstrap.sums(outside, 2, rows, amounts).T for amounts in (values, 1))
        means = sums / np.where(counts > 0, counts, np.nan)
        sizes = [self._groups_in(rows[outside == side]) for side in (0, 1)]
        return [
            Score(mean, int(count[0]), size) if size >= FEWEST_GROUPS else None
            for mean, count, size in zip(means, counts, sizes, strict=True)
        ]


def largest_dependence(scores: dict[Key, Score]) -> Key | None:
    keys = [key for key in scores if key.metric in DEPENDENCES]
    return max(keys, key=lambda key: abs(scores[key].replicates[0]), default=None)


def growth(before: float, after: float) -> float:
    """Returns how much of a dependence is new. One that has turned is, but for an overshoot."""
    return abs(after) - abs(before) * (1 if before * after > 0 else OVERSHOOT)


def _mean_of(scores: Sequence[Score], weights: Sequence[int] | None = None) -> Score:
    replicates, sizes, groups = zip(*scores, strict=True)
    count = max(min(groups), sum(weights or []))
    return Score(np.average(replicates, 0, weights), sum(sizes), count)


def paired_summary(
    name: str, evaluator: Evaluator, before: Predictions, after: Predictions
) -> pd.DataFrame:
    """Tabulates the control and the repaired model `name`, with their paired difference."""
    old, new, rows = evaluator(before), evaluator(after), []
    largest = largest_dependence(old)
    for key, score in old.items():
        versions = {CONTROL: score.replicates, name: new[key].replicates}
        versions[CHANGE] = versions[name] - versions[CONTROL]
        for model, replicates in versions.items():
            statistic: Mean = Proportion(replicates, score.groups)
            if model == CHANGE or key.metric in DEPENDENCES:
                statistic = Change(replicates, [score.groups])
            keys = key._asdict() | {"model": model, "is_largest": key == largest}
            rows.append(Estimate(key.metric, score.n, statistic, None, keys).to_row())
    return summary_table(rows, SUMMARY_KEYS)
