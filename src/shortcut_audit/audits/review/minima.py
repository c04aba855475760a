"""Holds the AUC and the rates against their minima, on all images and at each target."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from shortcut_audit.audits.review import criteria
from shortcut_audit.audits.review.attributes import GapReview
from shortcut_audit.audits.subgroups.evaluation import Target
from shortcut_audit.audits.subgroups.performance import (
    RATES,
    PartitionEstimates,
    Performance,
    at_prevalence,
)
from shortcut_audit.core.checks import AcceptanceRange, Comparison, Weight
from shortcut_audit.core.estimates import Estimate
from shortcut_audit.core.findings import Finding
from shortcut_audit.core.limits import Criteria
from shortcut_audit.core.metrics import Integers
from shortcut_audit.core.tasks import Task
from shortcut_audit.core.thresholds import least_rates, sufficient_threshold
from shortcut_audit.core.wording import PERCENT, number
from shortcut_audit.models.verification import better_order

OVERALL = "overall performance"


@dataclass(frozen=True)
class MinimaReview:
    performance: Performance
    criteria: Criteria
    gaps: GapReview

    def overall(self, scores: Sequence[Estimate]) -> Iterator[Finding]:
        cases, comparisons = self.performance.cases, list(self._comparisons(scores))
        for check, metrics in ((criteria.AUC, ("auc",)), (criteria.RATES, RATES)):
            chosen = [own for own in comparisons if own.estimate.metric in metrics]
            if not (finding := check.evaluate(chosen, images=len(cases))):
                continue
            if check is criteria.RATES and len(self.performance.points) > 1:
                finding = finding.noting(self._threshold_note(scores))
            if check is criteria.RATES and finding.verdict == "fail":
                finding = replace(finding, advice=self._advice(finding, cases.representative()))
            if finding.verdict != "pass" and not self._task.is_binary:
                order = better_order(cases.labels, self.performance.probabilities, cases.classes)
                finding = finding.noting(order) if order else finding
            yield replace(finding, cause=OVERALL)

    def at_target(self, target: Target, estimates: PartitionEstimates) -> Finding | None:
        subject, cases = f"{target.attribute} {target.level}", self.performance.cases
        if not target.members.any():
            reason = f"No labelled test image is from {subject}, where the model is to be used."
            advice = f"Label a sample of the images of {subject}, and test the model on them."
            return criteria.TARGET.finding(
                "inconclusive", reason, subject, advice=advice, cause=target.attribute
            )
        comparisons = list(self._comparisons(estimates.scores))
        finding = criteria.TARGET.evaluate(comparisons, subject, len(cases))
        if finding and finding.verdict != "fail" and not target.members.all():
            gaps = (gap for gap in estimates.gaps if gap.metric.removesuffix("_gap") in RATES)
            comparisons += (self.gaps.comparison(gap, Weight.REQUIRED) for gap in gaps)
            finding = criteria.TARGET.evaluate(comparisons, subject, len(cases))
        if finding and finding.verdict == "fail":
            rows = cases.representative(target.members)
            again = f"Then audit it on the images of {subject} alone."
            advice = f"{finding.advice} {self._advice(finding, rows)} {again}"
            finding = replace(finding, advice=advice)
        return finding and replace(finding, cause=target.attribute)

    def in_use(self, scores: Sequence[Estimate]) -> Iterator[Estimate]:
        """What follows from the rates at the prevalence of use."""
        task, rates = self._task, ([own for own in scores if own.metric == rate] for rate in RATES)
        for sensitivity, specificity in zip(*rates, strict=True):
            label = task.classes.index(sensitivity.keys["class_name"])
            if prevalence := self.criteria.requirements.of("prevalence", task, label):
                yield from at_prevalence(sensitivity, specificity, prevalence)

    def _comparisons(self, scores: Sequence[Estimate]) -> Iterator[Comparison]:
        task = self._task
        for score in scores:
            name = score.keys.get("class_name", "")
            if score.metric == "auc" and (task.is_binary or name):
                yield Comparison(score, AcceptanceRange(self.criteria.limits.auc))
            elif score.metric in RATES and score.keys["threshold"] == task.threshold:
                least = self._least(task.classes.index(name))[RATES.index(score.metric)]
                yield Comparison(score, AcceptanceRange(least))

    def _advice(self, finding: Finding, rows: Integers) -> str:
        """Offers another threshold only if there is one that meets both minima."""
        task, metric = self._task, finding.details["metric"]
        if metric == "auc":
            return "No threshold mends a ranking, so improve the model."
        label, threshold = task.classes.index(finding.details["class_name"]), None
        if task.is_binary:
            positive = self.performance.cases.labels[rows] == 1
            scores = self.performance.probabilities[rows, 1]
            threshold = sufficient_threshold(positive, scores, self._least(1))
        advice = "No threshold meets both minima, so improve the model."
        if threshold is not None:
            advice = (
                f"A `threshold` of {threshold:g} meets both minima on these images. Confirm it on "
                "validation images, and declare it."
            )
        elif not task.is_binary:
            advice = "Improve the model for the class that it misses."
        if metric in RATES and not self.criteria.requirements.of(metric, task, label):
            advice += f" If its use allows so low a {metric}, state that in `requirements`."
        return advice

    def _least(self, label: int) -> tuple[float, float]:
        return least_rates(self._task, self.criteria.requirements, self.criteria.limits, label)

    def _threshold_note(self, scores: Sequence[Estimate]) -> str:
        chosen, default = (point.threshold for point in self.performance.points)
        rates = [own for own in scores if own.metric in RATES and own.keys["threshold"] == default]
        described = " and ".join(f"{own.metric} is {number(own.value, PERCENT)}" for own in rates)
        return f"No threshold was declared. At {default:g}, {described}, so {chosen:g} was chosen."

    @property
    def _task(self) -> Task:
        return self.performance.points[0]
