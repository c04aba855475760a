"""Reviews one model on one task: its estimates, its findings, and what stays open."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace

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
from shortcut_audit.audits.review.config import Scoring
from shortcut_audit.audits.review.edits import EditReview, Interventions
from shortcut_audit.audits.review.further_inputs import exchanged
from shortcut_audit.audits.review.heterogeneity import FEWEST_TO_JUDGE, at_a_further_level, spreads
from shortcut_audit.audits.review.label_noise import with_label_noise
from shortcut_audit.audits.review.minima import MinimaReview
from shortcut_audit.audits.review.missing_labels import MissingLabels
from shortcut_audit.audits.review.pairs import reviewed_pairs
from shortcut_audit.audits.subgroups.evaluation import EvaluationSet, Partition, Target
from shortcut_audit.audits.subgroups.performance import PartitionEstimates, Performance
from shortcut_audit.audits.subgroups.selection import Selection
from shortcut_audit.core.checks import COVERAGE, AcceptanceRange, Comparison
from shortcut_audit.core.estimates import Estimate, Stated
from shortcut_audit.core.findings import REAL, Finding, Unexamined
from shortcut_audit.core.metrics import Floats
from shortcut_audit.core.summaries import Row
from shortcut_audit.core.tasks import Task
from shortcut_audit.core.thresholds import operating_points

CHOSEN_THRESHOLD = Unexamined(
    "The threshold that the model will be used at: we chose one on these test images.",
    "Declare the model's `threshold`.",
)
UNSETTLED_PAIRS = Unexamined(
    "Pairs of attributes: none fails, but some have too few images to rule out a gap.",
    "Add test images.",
)
NO_GROUPS = replace(COVERAGE, title="No groups to compare")
NO_ATTRIBUTE = (
    "No column, such as the hospital or the sex, divides the test images into groups. So nothing "
    "shows whether the model works alike at other sites, on other scanners or for other patients."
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
    # The labels that are missing, with the model's probabilities for all scored test images.
    selection: tuple[Selection, Floats] | None = None


class TaskReview:
    """`findings` also collects the estimates behind them, and the questions that stay open."""

    def __init__(self, scored: ScoredTask, settings: Scoring) -> None:
        self.scored, self.settings, self._cases = scored, settings, scored.cases
        given = scored.task, scored.cases.labels, scored.probabilities
        self._points = operating_points(*given, settings.requirements, settings.limits)
        # The operating point at which the model has to pass.
        self.point = self._points[0]
        self._performance = Performance(scored.cases, self._points, scored.probabilities)
        self._gaps = GapReview(scored.cases, settings.limits, self.point.threshold)
        self._minima = MinimaReview(self._performance, settings, self._gaps)
        self.rows: list[Row] = []
        # A compared model keeps the estimates that need a network, with their resamples.
        self.paired: list[Estimate] = []
        self.unexamined: list[Unexamined] = []

    def findings(self) -> list[Finding]:
        """Findings come in order of importance: the data, the target, all images, subgroups."""
        scored, cases, overall = self.scored, self._cases, list(self._overall())
        y_pred = self.point.decide(scored.probabilities)
        true_class_scores = scored.probabilities[cases.all_rows, cases.labels]
        outcomes = np.column_stack([y_pred == cases.labels, true_class_scores])
        targets = [self._target(target) for target in cases.targets]
        candidates = [*self._data(), *targets, *overall, *self._edits(), *self._attributes()]
        for name in cases.varying:
            rows = conflict_rows(cases, cases.levels[name], y_pred)
            self.rows += ({"attribute": name} | row for row in rows)
        for name, levels in scored.discovered.items():
            self._measured(Partition.of(name, levels))
        features = scored.features or ProbeInput.of_scores(cases, scored.probabilities)
        self._keep(encoding(cases, cases.varying, features))
        findings = [
            with_label_noise(self._with_threshold(finding), cases, self.point, scored.probabilities)
            for finding in filter(None, candidates)
        ]
        findings = with_causes(_note_unexplained(findings), cases, outcomes)
        return self._with_missing_labels(findings)

    def _data(self) -> Iterator[Finding | None]:
        cases = self._cases
        for name in cases.varying:
            associations = self._keep(label_associations(cases, cases.by_level(name)))
            # Numbered sites can give the label away, whatever their quartiles do.
            for values in (own for own in cases.by_amount(name) if own.kind == "value"):
                associations += label_associations(cases, values)
            yield confounding(name, associations, self.settings.limits.confounding)
        if self.scored.leaked is not None:
            yield self._leakage(self.scored.leaked)
        named = (name for name in cases.levels if name not in cases.facts)
        if all(len(self._gaps.major_levels(name)) < 2 for name in named):
            advice = (
                "Review attributes whose values differ between the test images, such as the site, "
                "the scanner and the patients' sex and age."
            )
            yield NO_GROUPS.finding("inconclusive", NO_ATTRIBUTE, advice=advice)

    def _leakage(self, leaked: NDArray[np.bool_]) -> Finding | None:
        """The leaked share is counted exactly, so it has no sampling error."""
        share = float(leaked.mean())
        counted = Estimate("leaked", len(leaked), Stated(share, share, share))
        limit = AcceptanceRange(most=self.settings.limits.leakage)
        return criteria.LEAKAGE.evaluate([Comparison(counted, limit)])

    def _overall(self) -> Iterator[Finding]:
        scores = self._measured(self._cases.whole).scores
        self._keep(self._minima.in_use(scores))
        if len(self._points) > 1:
            self.unexamined.append(CHOSEN_THRESHOLD)
        return self._minima.overall(scores)

    def _target(self, target: Target) -> Finding | None:
        estimates = self._performance.of(target.partition)
        if target.members.any():
            self._keep(self._minima.in_use(estimates.scores))
            if target.level not in self._cases.levels.get(target.attribute, []):
                self._keep([*estimates.scores, *estimates.gaps])
        return self._minima.at_target(target, estimates)

    def _attributes(self) -> Iterator[Finding | None]:
        cases = self._cases
        for name in cases.levels:
            self.unexamined += self._gaps.unexamined(name)
        for name in cases.varying:
            levels, finer = cases.by_level(name), list(cases.by_amount(name))
            measured = self._measured(levels), list(map(self._performance.of, finer))
            yield from self._gaps.of_attribute(name, *measured)
            if not cases.is_quantity(name):
                yield self._spread(name, levels)
            yield from (self._spread(name, own) for own in finer if own.kind == "value")
        pairs = list(cases.by_pairs(reviewed_pairs(self._performance, self.settings.limits)))
        if len(pairs) < len(cases.pairs):
            fitting = f"only {len(pairs):,} of {len(cases.pairs):,} fit a review"
            how = "Review fewer attributes at a time."
            self.unexamined.append(Unexamined(f"Pairs of attributes: {fitting}.", how))
        gaps = [gap for pair in pairs if pair.keys for gap in self._measured(pair).gaps]
        if finding := self._gaps.of_pairs(gaps, len(cases.pairs) / max(len(pairs), 1)):
            yield finding
        elif gaps:
            self.unexamined.append(UNSETTLED_PAIRS)

    def _spread(self, name: str, partition: Partition) -> Finding | None:
        found = list(spreads(self._cases, partition, self.point, self.scored.probabilities))
        if are_levels := partition.kind == "level":
            self._keep([*found, *map(at_a_further_level, found)])
        is_judged = len(partition.keys) >= FEWEST_TO_JUDGE
        return self._gaps.of_spread(name, found, are_levels) if is_judged else None

    def _with_missing_labels(self, findings: list[Finding]) -> list[Finding]:
        if not self.scored.selection:
            return findings
        selection, probabilities = self.scored.selection
        is_by_score = self.settings.labelled_by_score
        missing = MissingLabels(selection, self.point, probabilities, self.settings, is_by_score)
        self._keep(missing.estimates if missing.finding else [])
        self.unexamined += missing.unexamined()
        return [*filter(None, [missing.finding]), *map(missing.qualified, findings)]

    def _edits(self) -> Iterator[Finding | None]:
        if not (interventions := self.scored.interventions):
            return
        review = EditReview(self._cases, self.point, self.settings.limits)
        for name in dict.fromkeys(pair.attribute for pair in interventions.counterfactuals):
            pairs = [pair for pair in interventions.counterfactuals if pair.attribute == name]
            estimates, finding = review.reliance(pairs)
            self._keep(estimates)
            yield finding
        if interventions.other_inputs:
            estimates, finding = exchanged(self._cases, self.point, interventions.other_inputs)
            self._keep(estimates)
            yield finding
        estimates, findings, unexamined = review.robustness(interventions)
        self._keep(estimates)
        self.unexamined += unexamined
        yield from findings

    def _with_threshold(self, finding: Finding) -> Finding:
        """Notes which of two thresholds a finding refers to."""
        threshold = finding.details.get("threshold")
        if len(self._points) > 1 and threshold is not None and finding.check != criteria.RATES.name:
            return finding.noting(f"The threshold is {threshold:g}.")
        return finding

    def _measured(self, partition: Partition) -> PartitionEstimates:
        estimates = self._performance.of(partition)
        self._keep([*estimates.scores, *estimates.gaps])
        return estimates

    def _keep(self, estimates: Iterable[Estimate]) -> list[Estimate]:
        kept = list(estimates)
        if self.settings.is_compared and self.scored.features:
            self.paired += (estimate for estimate in kept if "basis" in estimate.keys)
        self.rows += (estimate.to_row() for estimate in kept)
        return kept


def _note_unexplained(findings: list[Finding]) -> list[Finding]:
    """Marks each attribute's leading gap as unexplained, unless an edit has shown its cause."""
    failed = (finding for finding in findings if finding.verdict == "fail")
    covered = {finding.subject for finding in failed if finding.check == criteria.RELIANCE.name}
    noted = {}
    for index in sorted(range(len(findings)), key=lambda n: findings[n].verdict != "fail"):
        finding = findings[index]
        is_gap = finding.verdict != "pass" and finding.is_clear
        is_real = finding.details.get("basis") == REAL
        if is_gap and is_real and finding.subject not in {*covered, PAIRS}:
            covered.add(finding.subject)
            noted[index] = finding.noting(criteria.UNEXPLAINED)
    return [noted.get(index, finding) for index, finding in enumerate(findings)]
