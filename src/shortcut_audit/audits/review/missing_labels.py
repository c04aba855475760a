"""Counts the test images without a label, and decides whether they could change the verdict."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from shortcut_audit.audits.subgroups.evaluation import MINOR_SHARE, Partition
from shortcut_audit.audits.subgroups.measures import OneAgainstRest
from shortcut_audit.audits.subgroups.performance import RATES
from shortcut_audit.audits.subgroups.selection import MAY_BE_MISSING, Selection, awaiting_labels
from shortcut_audit.core.checks import Check, class_in, subgroup_in
from shortcut_audit.core.estimates import Contrast, Estimate, Stated
from shortcut_audit.core.findings import EDITED, Finding, Unexamined
from shortcut_audit.core.limits import Criteria
from shortcut_audit.core.metrics import Floats, Mask
from shortcut_audit.core.tasks import Task
from shortcut_audit.core.thresholds import least_rates
from shortcut_audit.core.wording import PERCENT, count, number

MISSING_LABELS = Check("missing_labels", "Images without a label", role="data")
LABEL_THE_REST = (
    "Label the other images, or test the model on a random sample that is all labelled."
)
SCORE_THE_REST = "Give the model's scores for them too. If they are no test images, leave them out."
ALIKE = "Within each level, they score like the rest."
DECLARE = "If nothing but the score and the attributes decided, set `labelled_by_score`."
CORRECTED = "The review's weights correct for that, which is right if nothing else decided."
WEIGHTED = "That is weighted to stand for the images without a label too."
# With this many labels, a large gap is clear even at a level that counts as small.
ENOUGH_LABELS = 300
# A level stands out if its rate could fall this many times as far as the overall one.
STANDS_OUT = 1.5


@dataclass(frozen=True)
class MissingLabels:
    selection: Selection
    task: Task
    # The model's probabilities for the selection's images.
    probabilities: Floats
    criteria: Criteria
    # Whether the user has said that only the score and the attributes decided on a label.
    is_by_score: bool

    @cached_property
    def finding(self) -> Finding | None:
        """There is none if every image has a label, or awaits one at a target."""
        selection, images = self.selection, self.selection.images
        if selection.unscored > MINOR_SHARE * len(images):
            reason = (
                f"{count(selection.unscored, 'test image')} have neither a label nor a score, so "
                "nothing shows whether the labelled ones are like them."
            )
            return MISSING_LABELS.finding("inconclusive", reason, advice=SCORE_THE_REST)
        if images.labels[~awaiting_labels(images)].all():
            return None
        missing = self._rows("unlabelled")[0]
        reason = f"{round(missing.value * missing.n):,} of {missing.n:,} test images have no label."
        if selection.chances is None:
            return self._unseen_level(reason) or self._passed(f"{reason} {ALIKE}")
        reason += f" Whether an image has one goes with its score: {self._flagged_gap}"
        if uncovered := self._doubted(selection.unknown(is_by_score=True)):
            reason += " In some range of scores no image has a label, so nothing can correct that."
            return self._doubt(reason, uncovered, LABEL_THE_REST)
        if doubted := self._doubted(selection.unknown(self.is_by_score)):
            return self._doubt(f"{reason} {CORRECTED}", doubted, f"{LABEL_THE_REST} {DECLARE}")
        return self._unseen_level(reason) or self._passed(f"{reason} {CORRECTED}")

    def unexamined(self) -> Iterator[Unexamined]:
        if 0 < (unscored := self.selection.unscored) <= MINOR_SHARE * len(self.selection.images):
            what = f"Whether {count(unscored, 'test image')} without a label score like the rest."
            yield Unexamined(what, "Give the model's scores for them too.")
        if self.finding and self.finding.verdict == "pass":
            what = "Whether the missing labels differ from the others in ways that no score shows."
            yield Unexamined(what, "Label the other images.")

    def qualified(self, finding: Finding) -> Finding:
        """A fail that rests on a doubted correction has to hold for any labels of the rest."""
        keys, doubt = finding.details, self.finding
        if self.selection.chances is not None and keys.get("metric") in (*RATES, "auc"):
            finding = finding.noting(WEIGHTED)
        if not (doubt and "low" in doubt.details and finding.verdict == "fail"):
            return finding
        if finding.role != "model" or keys.get("basis") == EDITED:
            return finding
        rates = [rate for rate in RATES if keys["metric"].startswith(rate)] or RATES
        widths = [
            np.ptp(own.interval())
            for rate in rates
            for own in self._rows(f"possible_{rate}")
            if own.keys.get("attribute") in (None, keys.get("attribute")) and self._is_major(own)
        ]
        least, most = keys.get("least", -np.inf), keys.get("most", np.inf)
        if max(least - keys["high"], keys["low"] - most) > max(widths):
            return finding
        noted = finding.noting(MAY_BE_MISSING)
        return replace(
            noted, verdict="inconclusive", advice=doubt.advice, cause=MISSING_LABELS.name
        )

    def _doubted(self, unknown: Mask) -> Estimate | None:
        """Returns the rate that the `unknown` labels could lower most, if that would matter."""
        doubted = list[Estimate]()
        for partition in self._partitions:
            doubted += filter(self._matters, self._ranges(partition, unknown))
        overall = [own for own in doubted if "attribute" not in own.keys]
        # A level is named only if it stands out, since some level always has the widest range.
        largest, overall_drop = (max(map(_drop, own), default=0) for own in (doubted, overall))
        is_named = largest > STANDS_OUT * overall_drop
        return max(doubted if is_named else overall, key=_drop, default=None)

    def _matters(self, rate: Estimate) -> bool:
        limits, label = self.criteria.limits, self.task.classes.index(rate.keys["class_name"])
        minima = least_rates(self.task, self.criteria.requirements, limits, label)
        least = minima[RATES.index(rate.metric.removeprefix("possible_"))]
        crosses = "attribute" not in rate.keys and rate.interval()[0] < least <= rate.value
        return crosses or (self._is_major(rate) and _drop(rate) > limits.subgroup / 2)

    def _unseen_level(self, reason: str) -> Finding | None:
        """A large level with few labels would else be taken for a small one, and be excused."""
        images, labels = self.selection.images, self.selection.labels
        counted = ~awaiting_labels(images)
        for name in (name for name in images.varying if name not in images.facts):
            for level in images.levels[name].categories:
                members = (images.levels[name] == level) & counted
                share, known = members.sum() / counted.sum(), labels[members & (labels >= 0)]
                is_rare = len(known) / (labels >= 0).sum() < min(share / 2, 2 * MINOR_SHARE)
                is_few = len(known) < ENOUGH_LABELS
                if share > MINOR_SHARE and is_rare and is_few:
                    where = f"with {name} {level}"
                    reason += f" Of the {members.sum():,} {where}, {len(known):,} have one."
                    advice = f"Label a random sample of the images {where}, or leave them out."
                    return MISSING_LABELS.finding("inconclusive", reason, advice=advice)
        return None

    def _passed(self, reason: str) -> Finding:
        ranges = (own for rate in RATES for own in self._rows(f"possible_{rate}"))
        overall = (own for own in ranges if "attribute" not in own.keys)
        widest = max(overall, key=lambda own: np.ptp(own.interval()))
        return MISSING_LABELS.finding("pass", f"{reason} {self._possible(widest)}")

    def _doubt(self, reason: str, rate: Estimate, advice: str) -> Finding:
        details = {key: own for key, own in rate.to_row().items() if key not in ("n", "reason")}
        reason = f"{reason} {self._possible(rate)}"
        return MISSING_LABELS.finding("inconclusive", reason, advice=advice, details=details)

    @staticmethod
    def _possible(rate: Estimate) -> str:
        value, low, high = (number(own, PERCENT) for own in (rate.value, *rate.interval()))
        name = f" for {class_in(rate)}" if class_in(rate) else ""
        return (
            f"The {rate.metric.removeprefix('possible_')}{name}{subgroup_in(rate, ' with ')} is "
            f"{value} on the labelled images, and could be {low} to {high} on all."
        )

    @property
    def _flagged_gap(self) -> str:
        gaps = self._rows("unlabelled_flagged_gap")
        gap = max(gaps, key=lambda own: max(own.interval()[0], -own.interval()[1]))
        assert isinstance(gap.statistic, Contrast)
        labelled = gap.statistic.terms[0][1].value
        others = abs(labelled + gap.value)
        return (
            f"the model predicts {class_in(gap) or 'positive'} for {labelled:.0%} of the labelled "
            f"images{subgroup_in(gap, ' with ')}, and for {others:.0%} of the rest."
        )

    @cached_property
    def estimates(self) -> list[Estimate]:
        return [estimate for partition in self._partitions for estimate in self._of(partition)]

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
        yield from self._ranges(partition, images.labels == 0)

    def _ranges(self, partition: Partition, unknown: Mask) -> Iterator[Estimate]:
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

    def _is_major(self, rate: Estimate) -> bool:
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
    def _partitions(self) -> list[Partition]:
        images = self.selection.images
        targets = (target.partition for target in images.targets)
        return [images.whole, *targets, *map(images.by_level, images.varying)]

    def _rows(self, metric: str) -> list[Estimate]:
        return [estimate for estimate in self.estimates if estimate.metric == metric]

    def _flagged(self, label: int) -> Mask:
        return self.task.decide(self.probabilities) == label

    def _keys(self, label: int) -> dict[str, object]:
        return {"class_name": self.task.classes[label], "threshold": self.task.threshold}


def _drop(rate: Estimate) -> float:
    return rate.value - rate.interval()[0]
