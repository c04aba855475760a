"""How well a model does on untied images, and how far it still follows what is repaired."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from shortcut_audit.audits.repair.cells import FEWEST_GROUPS, Cells
from shortcut_audit.core.bootstrap import Bootstrap, Replicates
from shortcut_audit.core.metrics import Floats, Integers, area_under_roc, positive_classes
from shortcut_audit.core.tasks import Task

# The metrics that a repair should bring to zero.
DEPENDENCES = ("difference", "rate_change")


class Key(NamedTuple):
    metric: str
    attribute: str | None = None
    level: str | None = None
    class_name: str | None = None
    test: str | None = None


class Score(NamedTuple):
    replicates: Replicates
    # The images and the groups behind it.
    n: int
    groups: int


class Edited(NamedTuple):
    """The probabilities for two versions of the images at the positions `rows`."""

    name: str
    rows: Integers
    before: Floats
    after: Floats


@dataclass(frozen=True)
class Answers:
    probabilities: Floats
    threshold: float | None
    edited: Sequence[Edited] = ()


@dataclass(frozen=True)
class Scorer:
    """All models that it scores share its resamples."""

    cells: Cells
    bootstrap: Bootstrap

    def __call__(self, answers: Answers) -> dict[Key, Score]:
        task = Task(tuple(self.cells.classes), answers.threshold)
        decisions, every = task.decide(answers.probabilities), np.arange(len(self.cells))
        # Real images may carry a marker too. Where all carry it, it tells nothing of the label.
        untied = [
            (edited.rows, edited.after)
            for edited in answers.edited
            if len(set(self.cells.labels[edited.rows])) == len(task.classes)
        ]
        untied = untied or [(every, answers.probabilities)]
        scores = {
            Key("auc"): self._auc(every, answers.probabilities, np.ones(len(every))),
            Key("untied_auc"): _mean_of(
                [self._auc(*version, self.cells.weights) for version in untied]
            )._replace(n=len(every)),
        }
        for label in positive_classes(len(task.classes)):
            flagged = decisions == label
            scores |= self._rates(label, flagged)
            for name, rows, *versions in answers.edited:
                before, after = (task.decide(scores) == label for scores in versions)
                sides = self._sides(label, rows, 1.0 * after - before)
                if means := [side for side in sides if side]:
                    key = Key("rate_change", class_name=task.classes[label], test=name)
                    scores[key] = _mean_of(means)
        return scores

    def _auc(self, rows: Integers, probabilities: Floats, weights: Floats) -> Score:
        blocks = (counts * weights[rows] for counts in self.bootstrap.weights(rows))
        areas = [area_under_roc(own, self.cells.labels[rows], probabilities) for own in blocks]
        return Score(np.concatenate(areas), len(rows), len(set(self.cells.groups[rows])))

    def _rates(self, label: int, flagged: np.ndarray) -> Iterator[tuple[Key, Score]]:
        cells, name = self.cells, self.cells.classes[label]
        subgroups = [(None, None, np.ones(len(cells), bool))]
        subgroups += [(a, v, own == v) for a, own in cells.levels.items() for v in own.categories]  # type: ignore[misc]
        for attribute, level, members in subgroups:
            rows = np.flatnonzero(members)
            hits, alarms = self._sides(label, rows, flagged[rows])
            if hits:
                yield Key("sensitivity", attribute, level, name), hits
            if alarms:
                rejections = alarms._replace(replicates=1 - alarms.replicates)
                yield Key("specificity", attribute, level, name), rejections
            if attribute:
                rest = np.flatnonzero(~members & (cells.levels[attribute].codes >= 0))
                both = zip((hits, alarms), self._sides(label, rest, flagged[rest]), strict=True)
                if gaps := [
                    Score(own.replicates - other.replicates, own.n, min(own.groups, other.groups))
                    for own, other in both
                    if own and other
                ]:
                    yield Key("difference", attribute, level, name), _mean_of(gaps)

    def _sides(self, label: int, rows: Integers, values: np.ndarray) -> list[Score | None]:
        """The mean of the values in the class and in the others, where they have enough groups."""
        outside = (self.cells.labels[rows] != label).astype(np.intp)
        sums, counts = (self.bootstrap.sums(outside, 2, rows, amounts).T for amounts in (values, 1))
        means = sums / np.where(counts > 0, counts, np.nan)
        sizes = [len(set(self.cells.groups[rows[outside == side]])) for side in (0, 1)]
        return [
            Score(mean, int(count[0]), size) if size >= FEWEST_GROUPS else None
            for mean, count, size in zip(means, counts, sizes, strict=True)
        ]


def largest_dependence(scores: dict[Key, Score]) -> Key | None:
    keys = [key for key in scores if key.metric in DEPENDENCES]
    return max(keys, key=lambda key: abs(scores[key].replicates[0]), default=None)


def growth(before: float, after: float) -> float:
    """How much of a dependence is new. All of it is, if it has changed its direction."""
    return abs(after) - abs(before) * (before * after > 0)


def _mean_of(scores: Sequence[Score]) -> Score:
    replicates, sizes, groups = zip(*scores, strict=True)
    return Score(np.mean(replicates, axis=0), sum(sizes), min(groups))
