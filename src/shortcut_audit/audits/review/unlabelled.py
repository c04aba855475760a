"""Counts the test images without a label, and gives the rates that they leave possible."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from shortcut_audit.audits.subgroups.evaluation import MINOR_SHARE, Partition
from shortcut_audit.audits.subgroups.measures import OneAgainstRest
from shortcut_audit.audits.subgroups.performance import RATES
from shortcut_audit.audits.subgroups.selection import Selection
from shortcut_audit.core.estimates import Contrast, Estimate, Stated
from shortcut_audit.core.metrics import Floats, Mask
from shortcut_audit.core.tasks import Task


@dataclass(frozen=True)
class Unlabelled:
    selection: Selection
    task: Task
    # The model's probabilities for the selection's images.
    probabilities: Floats

    @cached_property
    def estimates(self) -> list[Estimate]:
        return [estimate for partition in self.partitions for estimate in self._of(partition)]

    def _of(self, partition: Partition) -> Iterator[Estimate]:
        images = self.selection.images
        sizes = np.bincount(partition.codes, minlength=len(partition))
        missing = np.bincount(partition.codes, images.labels == 0, len(partition))
        for keys, part, size in zip(partition.keys, missing, sizes, strict=False):
            if size:
                yield Estimate("unlabelled", int(size), Stated(*[part / size] * 3), None, keys)
        view = OneAgainstRest(images, partition, 1)
        for label in self.task.positives:
            # The class here is whether there is a label, so the two rates are shares of flags.
            measures = view.at_threshold(self._flagged(label), {}).measures
            for cell, keys in enumerate(partition.keys):
                sides = [measures[rate].level(cell) for rate in RATES]
                if len(terms := [(-1.0, own.statistic) for own in sides if own.statistic]) == 2:
                    reason, keys = sides[0].reason or sides[1].reason, keys | self._keys(label)
                    gap = Contrast(terms, offset=1)
                    yield Estimate("unlabelled_flagged_gap", sides[1].n, gap, reason, keys)
        yield from self.ranges(partition, images.labels == 0)

    def ranges(self, partition: Partition, unknown: Mask) -> Iterator[Estimate]:
        """The rates on the labelled images, and their extremes for any labels of the `unknown`."""
        labels = self.selection.labels
        for label in self.task.positives:
            flagged = self._flagged(label)
            sides = labels == label, (labels >= 0) & (labels != label)
            for rate, side, right in zip(RATES, sides, (flagged, ~flagged), strict=True):
                hits, cases, more_hits, more_misses = (
                    np.bincount(partition.codes, own, len(partition))
                    for own in (side & right, side, unknown & right, unknown & ~right)
                )
                for cell in np.flatnonzero(cases[: len(partition.keys)]):
                    low = hits[cell] / (cases + more_misses)[cell]
                    high = (hits + more_hits)[cell] / (cases + more_hits)[cell]
                    possible = Stated(hits[cell] / cases[cell], low, high)
                    keys = partition.keys[cell] | self._keys(label)
                    yield Estimate(f"possible_{rate}", int(cases[cell]), possible, None, keys)

    def is_major(self, rate: Estimate) -> bool:
        """Whether a level is a target, or has over a small share of its class's labelled images."""
        targets = [(own.attribute, own.level) for own in self.selection.images.targets]
        if (rate.keys.get("attribute"), rate.keys.get("level")) in targets:
            return True
        labels = self.selection.labels
        positives = (labels == self.task.classes.index(rate.keys["class_name"])).sum()
        negatives = (labels >= 0).sum() - positives
        total = positives if rate.metric.endswith("sensitivity") else negatives
        return rate.n > MINOR_SHARE * total

    @cached_property
    def partitions(self) -> list[Partition]:
        images = self.selection.images
        targets = (target.partition for target in images.targets)
        return [images.whole, *targets, *map(images.by_level, images.varying)]

    def rows(self, metric: str) -> list[Estimate]:
        return [estimate for estimate in self.estimates if estimate.metric == metric]

    def _flagged(self, label: int) -> Mask:
        return self.task.decide(self.probabilities) == label

    def _keys(self, label: int) -> dict[str, object]:
        return {"class_name": self.task.classes[label], "threshold": self.task.threshold}
