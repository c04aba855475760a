"""Decides whether the missing labels could change the verdict."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from shortcut_audit.audits.review.unlabelled import Unlabelled
from shortcut_audit.audits.subgroups.evaluation import MINOR_SHARE
from shortcut_audit.audits.subgroups.performance import RATES
from shortcut_audit.audits.subgroups.selection import MAY_BE_MISSING, awaiting_labels
from shortcut_audit.core.checks import Check, class_in, subgroup_in
from shortcut_audit.core.estimates import Contrast, Estimate
from shortcut_audit.core.findings import EDITED, Finding, Unexamined
from shortcut_audit.core.limits import Criteria
from shortcut_audit.core.metrics import Mask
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
class MissingLabels(Unlabelled):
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
        missing = self.rows("unlabelled")[0]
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
            for own in self.rows(f"possible_{rate}")
            if own.keys.get("attribute") in (None, keys.get("attribute")) and self.is_major(own)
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
        for partition in self.partitions:
            doubted += filter(self._matters, self.ranges(partition, unknown))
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
        return crosses or (self.is_major(rate) and _drop(rate) > limits.subgroup / 2)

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
        return MISSING_LABELS.finding("pass", f"{reason} {self._possible(self._widest)}")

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
        gaps = self.rows("unlabelled_flagged_gap")
        gap = max(gaps, key=lambda own: max(own.interval()[0], -own.interval()[1]))
        assert isinstance(gap.statistic, Contrast)
        labelled = gap.statistic.terms[0][1].value
        others = abs(labelled + gap.value)
        return (
            f"the model predicts {class_in(gap) or 'positive'} for {labelled:.0%} of the labelled "
            f"images{subgroup_in(gap, ' with ')}, and for {others:.0%} of the rest."
        )

    @property
    def _widest(self) -> Estimate:
        ranges = (own for rate in RATES for own in self.rows(f"possible_{rate}"))
        overall = (own for own in ranges if "attribute" not in own.keys)
        return max(overall, key=lambda own: np.ptp(own.interval()))


def _drop(rate: Estimate) -> float:
    return rate.value - rate.interval()[0]
