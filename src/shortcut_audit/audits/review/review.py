"""Reviews one model on one task: its estimates, its findings, and what stays open."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import combinations

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from shortcut_audit.audits.review import criteria
from shortcut_audit.audits.review.attributes import PAIRS, GapReview
from shortcut_audit.audits.review.causes import with_causes
from shortcut_audit.audits.review.chain import (
    ProbeInput,
    conflict_rows,
    confounding,
    encoding,
    label_associations,
)
from shortcut_audit.audits.review.edits import EditReview, Interventions
from shortcut_audit.audits.subgroups.evaluation import EvaluationSet, Partition, Target
from shortcut_audit.audits.subgroups.performance import Performance, at_prevalence
from shortcut_audit.core.checks import COVERAGE, AcceptanceRange, Comparison, Weight
from shortcut_audit.core.estimates import Estimate, Stated
from shortcut_audit.core.findings import (
    REAL,
    Finding,
    Unexamined,
)
from shortcut_audit.core.limits import Limits, Requirements
from shortcut_audit.core.metrics import Floats
from shortcut_audit.core.summaries import Row
from shortcut_audit.core.tasks import Task
from shortcut_audit.core.thresholds import operating_points
from shortcut_audit.core.wording import PERCENT, number
from shortcut_audit.models.verification import better_order

RATES = ("sensitivity", "specificity")
OVERALL = "overall performance"
NO_ATTRIBUTE = (
    "No attribute of yours has two levels to compare, so nothing shows whether the model works "
    "alike at other sites, on other scanners or for other patients."
)


@dataclass(frozen=True)
class ScoredTask:
    """All that is known of a model on one task."""

    task: Task
    cases: EvaluationSet
    probabilities: Floats
    # Only a model that can be run has features and interventions.
    features: ProbeInput | None = None
    interventions: Interventions | None = None
    # Which test images leak from the model's training data, if that data is known.
    leaked: NDArray[np.bool_] | None = None
    # The levels of discovery's candidates. They get estimates, and discovery judges them.
    discovered: Mapping[str, pd.Categorical] = field(default_factory=dict)

    def operating_points(self, requirements: Requirements, limits: Limits) -> list[Task]:
        labels = self.cases.labels
        return operating_points(self.task, labels, self.probabilities, requirements, limits)


@dataclass
class TaskReview:
    """`findings` also collects the estimates behind them, and the questions that stay open."""

    scored: ScoredTask
    limits: Limits
    requirements: Requirements
    rows: list[Row] = field(default_factory=list)
    # Only a model that is compared keeps its estimates, since their resamples take much memory.
    estimates: list[Estimate] | None = None
    unexamined: list[Unexamined] = field(default_factory=list)

    def findings(self) -> list[Finding]:
        """Findings come in order of importance: the data, the target, all images, subgroups."""
        scored, overall = self.scored, list(self._overall())
        y_pred = self.point.decide(scored.probabilities)
        true_class_scores = scored.probabilities[self._cases.all_rows, self._cases.labels]
        outcomes = np.column_stack([y_pred == self._cases.labels, true_class_scores])
        targets = [self._target(target) for target in self._cases.targets]
        candidates = [*self._data(), *targets, *overall, *self._edits(), *self._attributes()]
        for name in self._varying:
            rows = conflict_rows(self._cases, self._cases.levels[name], y_pred)
            self.rows += ({"attribute": name} | row for row in rows)
        for name, levels in scored.discovered.items():
            estimates = self._performance.of(Partition.of(name, levels))
            self._keep([*estimates.scores, *estimates.gaps])
        features = scored.features or ProbeInput.of_scores(self._cases, scored.probabilities)
        self._keep(encoding(self._cases, self._varying, features))
        findings = _note_unexplained(
            [self._with_threshold(finding) for finding in candidates if finding]
        )
        return with_causes(findings, self._cases, outcomes)

    def _data(self) -> Iterator[Finding | None]:
        for name in self._varying:
            yield confounding(
                name, self._keep(label_associations(self._cases, name)), self.limits.confounding
            )
        if self.scored.leaked is not None:
            yield self._leakage(self.scored.leaked)
        if all(len(self._gaps.major_levels(name)) < 2 for name in self._named):
            advice = "Add the site, the scanner and the patients' sex and age as attributes."
            yield COVERAGE.finding("inconclusive", NO_ATTRIBUTE, advice=advice)

    def _leakage(self, leaked: NDArray[np.bool_]) -> Finding | None:
        """The leaked share is counted exactly, so it has no sampling error."""
        share = float(leaked.mean())
        counted = Estimate("leaked", len(leaked), Stated(share, share, share))
        limit = AcceptanceRange(most=self.limits.leakage)
        return criteria.LEAKAGE.evaluate([Comparison(counted, limit)])

    def _overall(self) -> Iterator[Finding]:
        scores = self._keep(self._performance.of(self._cases.whole).scores)
        self._keep(self._in_use(scores))
        comparisons = list(self._minima(scores))
        for check, metrics in ((criteria.AUC, ("auc",)), (criteria.RATES, RATES)):
            chosen = [
                comparison for comparison in comparisons if comparison.estimate.metric in metrics
            ]
            if finding := check.evaluate(chosen, images=len(self._cases)):
                if check is criteria.RATES and len(self._points) > 1:
                    finding = finding.noting(self._threshold_note(scores))
                if finding.verdict != "pass" and not self.scored.task.is_binary:
                    labels, classes = self._cases.labels, self._cases.classes
                    order = better_order(labels, self.scored.probabilities, classes)
                    finding = finding.noting(order) if order else finding
                yield replace(finding, cause=OVERALL)

    def _target(self, target: Target) -> Finding | None:
        subject = f"{target.attribute} {target.level}"
        if not target.members.any():
            reason = f"No labelled test image is from {subject}, where the model is to be used."
            advice = f"Label a sample of the images of {subject}, and test the model on them."
            cause = target.attribute
            return criteria.TARGET.finding(
                "inconclusive", reason, subject, advice=advice, cause=cause
            )
        estimates = self._performance.of(target.partition)
        self._keep(self._in_use(estimates.scores))
        if target.level not in self._cases.levels.get(target.attribute, []):
            self._keep([*estimates.scores, *estimates.gaps])
        comparisons = list(self._minima(estimates.scores))
        finding = criteria.TARGET.evaluate(comparisons, subject, len(self._cases))
        if finding and finding.verdict != "fail" and not target.members.all():
            gaps = (gap for gap in estimates.gaps if gap.metric.removesuffix("_gap") in RATES)
            comparisons += (self._gaps.comparison(gap, Weight.REQUIRED) for gap in gaps)
            finding = criteria.TARGET.evaluate(comparisons, subject, len(self._cases))
        return finding and replace(finding, cause=target.attribute)

    def _attributes(self) -> Iterator[Finding]:
        for name in self._cases.levels:
            self.unexamined += self._gaps.unexamined(name)
        for name in self._varying:
            estimates = self._performance.of(self._cases.by_level(name))
            self._keep([*estimates.scores, *estimates.gaps])
            narrow = []
            if name in self._cases.narrow:
                narrow = self._performance.of(self._cases.by_level(name, narrow=True)).gaps
            yield from self._gaps.of_attribute(name, estimates, narrow)
        gaps, room, pairs = (
            list[Estimate](),
            self._cases.most_levels,
            [*combinations((name for name in self._varying if name in self._named), 2)],
        )
        for done, pair in enumerate(pairs):
            partition = self._cases.by_pair(*pair)
            if (room := room - len(partition)) < 0:
                what = (
                    f"Pairs of attributes: only the first {done:,} of {len(pairs):,} fit a review."
                )
                self.unexamined.append(Unexamined(what, "Review fewer attributes at a time."))
                break
            if partition.keys:
                estimates = self._performance.of(partition)
                self._keep([*estimates.scores, *estimates.gaps])
                gaps += estimates.gaps
        for result in self._gaps.of_pairs(gaps):
            if isinstance(result, Finding):
                yield result
            else:
                self.unexamined.append(result)

    def _edits(self) -> Iterator[Finding | None]:
        if not (interventions := self.scored.interventions):
            return
        review = EditReview(self._cases, self.point, self.limits)
        for name in dict.fromkeys(pair.attribute for pair in interventions.counterfactuals):
            pairs = [pair for pair in interventions.counterfactuals if pair.attribute == name]
            estimates, finding = review.reliance(pairs)
            self._keep(estimates)
            yield finding
        estimates, findings, unexamined = review.robustness(interventions)
        self._keep(estimates)
        self.unexamined += unexamined
        yield from findings

    def _minima(self, scores: Sequence[Estimate]) -> Iterator[Comparison]:
        task = self.point
        for score in scores:
            name = score.keys.get("class_name", "")
            if score.metric == "auc" and (task.is_binary or name):
                yield Comparison(score, AcceptanceRange(self.limits.auc))
            elif score.metric in RATES and score.keys["threshold"] == task.threshold:
                yield Comparison(score, AcceptanceRange(self._least(score.metric, name)))

    def _in_use(self, scores: Sequence[Estimate]) -> Iterator[Estimate]:
        sensitivities, specificities = (
            [score for score in scores if score.metric == rate] for rate in RATES
        )
        for sensitivity, specificity in zip(sensitivities, specificities, strict=True):
            if prevalence := self._required("prevalence", sensitivity.keys["class_name"]):
                yield from at_prevalence(sensitivity, specificity, prevalence)

    def _required(self, key: str, class_name: str) -> float | None:
        task = self.scored.task
        return self.requirements.of(key, task, task.classes.index(class_name))

    def _least(self, rate: str, class_name: str) -> float:
        return self._required(rate, class_name) or self.limits.rate

    def _threshold_note(self, scores: Sequence[Estimate]) -> str:
        chosen, default = (point.threshold for point in self._points)
        rates = [s for s in scores if s.metric in RATES and s.keys["threshold"] == default]
        described = " and ".join(
            f"{rate.metric} is {number(rate.value, PERCENT)}" for rate in rates
        )
        self.unexamined.append(
            Unexamined(
                "The threshold that the model will be used at: we chose one on these test images.",
                "Declare the model's `threshold`.",
            )
        )
        return f"No threshold was declared. At {default:g}, {described}, so {chosen:g} was chosen."

    def _with_threshold(self, finding: Finding) -> Finding:
        """Notes which of two thresholds a finding refers to."""
        threshold = finding.details.get("threshold")
        if len(self._points) > 1 and threshold is not None and finding.check != criteria.RATES.name:
            return finding.noting(f"The threshold is {threshold:g}.")
        return finding

    def _keep(self, estimates: Iterable[Estimate]) -> list[Estimate]:
        kept = list(estimates)
        if self.estimates is not None:
            self.estimates += kept
        self.rows += (estimate.to_row() for estimate in kept)
        return kept

    @property
    def _cases(self) -> EvaluationSet:
        return self.scored.cases

    @cached_property
    def _named(self) -> list[str]:
        """The user's own attributes."""
        return [name for name in self._cases.levels if name not in self._cases.facts]

    @cached_property
    def _varying(self) -> list[str]:
        return [name for name, levels in self._cases.levels.items() if len(levels.categories) > 1]

    @property
    def point(self) -> Task:
        """The operating point at which the model has to pass."""
        return self._points[0]

    @cached_property
    def _points(self) -> list[Task]:
        return self.scored.operating_points(self.requirements, self.limits)

    @cached_property
    def _performance(self) -> Performance:
        return Performance(self._cases, self._points, self.scored.probabilities)

    @cached_property
    def _gaps(self) -> GapReview:
        return GapReview(self._cases, self.limits, self.point.threshold)


def _note_unexplained(findings: list[Finding]) -> list[Finding]:
    """Marks each attribute's leading gap as unexplained, unless an edit has shown its cause."""
    failed = (finding for finding in findings if finding.verdict == "fail")
    covered = {finding.subject for finding in failed if finding.check == criteria.RELIANCE.name}
    noted = {}
    for index in sorted(range(len(findings)), key=lambda n: findings[n].verdict != "fail"):
        finding = findings[index]
        is_gap = (
            finding.details.get("basis") == REAL and finding.verdict != "pass" and finding.is_clear
        )
        if is_gap and finding.subject not in {*covered, PAIRS}:
            covered.add(finding.subject)
            noted[index] = finding.noting(criteria.UNEXPLAINED)
    return [noted.get(index, finding) for index, finding in enumerate(findings)]
