"""What a model does when the same images are edited: the only ground for a claim of reliance."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import filterfalse
from statistics import NormalDist

import numpy as np

from shortcut_audit.audits.review import criteria
from shortcut_audit.audits.review.margins import Margins
from shortcut_audit.audits.subgroups.evaluation import EvaluationSet
from shortcut_audit.audits.subgroups.measures import FEWEST_FOR_RATE
from shortcut_audit.core.checks import CLEAR_Z, AcceptanceRange, Check, Comparison
from shortcut_audit.core.estimates import TOO_FEW, Bounds, Change, Estimate, Proportion
from shortcut_audit.core.findings import EDITED, Finding, Unexamined
from shortcut_audit.core.limits import Limits
from shortcut_audit.core.metrics import Floats, Integers, Mask, auc
from shortcut_audit.core.summaries import Row
from shortcut_audit.core.tasks import Task
from shortcut_audit.edits.config import NO_SPREAD, Spread, strongest_like
from shortcut_audit.generators.validity import MIN_CLOSED_SHARE

# An edit may exaggerate an appearance by a quarter, and its artefacts move a few decisions.
MAX_OVERSHOOT = 1.25
MIN_EDIT_ERROR = 0.02
# With fewer groups of a class, a weak edit might change a fifth of its decisions unseen.
FEWEST_TO_IMPLY = 15
UNSETTLED_EDIT = (
    "But a check of the edit is inconclusive, so the edit may miss what the model reacts to."
)


@dataclass(frozen=True)
class Paired:
    """A model's probabilities for two versions of the images at the positions `rows`."""

    rows: Integers
    before: Floats
    after: Floats


@dataclass(frozen=True)
class Counterfactuals(Paired):
    """Images generated at two levels of an attribute, by an edit that was not rejected."""

    attribute: str
    reference: str
    level: str
    # How far the edit moves images towards each class, as a share of the way.
    drifts: Mapping[str, float]
    # Whether every check of the edit passed. Otherwise the model cannot pass.
    verified: bool = True


@dataclass(frozen=True)
class ImageBudget:
    """The most images that an edit may get, and the labelled test images that there are."""

    allowed: int
    available: int

    @property
    def used(self) -> int:
        return min(self.allowed, self.available)

    def advised(self, finding: Finding) -> Finding:
        """Names the setting in an inconclusive finding, if it stands in the way of more images."""
        if finding.verdict != "inconclusive":
            return finding
        more, setting = finding.details.get("more_cases", 0), criteria.IMAGES_SETTING
        if self.available > self.allowed:
            wanted = min(self.used + more, self.available) if more else self.available
            finding = replace(finding, advice=f"Raise {setting} to {wanted:,}.")
            return finding.noting(
                f"Only {self.used:,} of {self.available:,} test images were edited, because of "
                f"{setting}."
            )
        if (wanted := self.used + more) > self.allowed:
            advice = f"Add test images: about {more:,} more. Then raise {setting} to {wanted:,}."
            return replace(finding, advice=advice)
        return finding


@dataclass(frozen=True)
class Interventions:
    """`edits` has each marker and perturbation under the name of its test."""

    edits: Mapping[str, Paired]
    counterfactuals: Sequence[Counterfactuals] = ()
    spread: Spread = NO_SPREAD
    budget: ImageBudget | None = None
    # Under the further inputs of other cases. A case without the task's label has the row -1.
    other_inputs: Paired | None = None


def check_of(test: str) -> tuple[Check, str]:
    """A test's check and its subject. Only the perturbations share one."""
    separate = {criteria.MARKED: criteria.MARKER, criteria.CUSTOM: criteria.CUSTOM_EDIT}
    for prefix, check in separate.items():
        if test.startswith(prefix):
            return check, test.removeprefix(prefix)
    return criteria.PERTURBATION, "image quality"


def judged_tests(tests: Iterable[str], spread: Spread) -> dict[tuple[Check, str], list[str]]:
    """Groups the tests by their check, without those beyond the spread of real images."""
    by_check = defaultdict(list)
    for test in filterfalse(spread.excludes, tests):
        by_check[check_of(test)].append(test)
    return by_check


def finding_of(comparisons: Sequence[Comparison], planned: int, images: int = 0) -> Finding | None:
    """The comparisons share a check. Its correction counts all that were `planned`."""
    check, subject = check_of(comparisons[0].estimate.keys["test"])
    finding = check.evaluate(comparisons, subject, images, planned)
    most = max(comparison.estimate.n for comparison in comparisons)
    furthest = [comparison for comparison in comparisons if comparison.estimate.n == most]
    if not finding or finding.verdict == "pass" or len(furthest) == len(comparisons):
        return finding
    # An edit that was stopped for futility has a wide interval, which says little.
    own = check.evaluate(furthest, subject, images, planned)
    finding = own if own and own.verdict == finding.verdict else finding
    return finding.noting("Other perturbations were stopped early, and some may do more harm.")


@dataclass(frozen=True)
class EditReview:
    cases: EvaluationSet
    task: Task
    limits: Limits

    def reliance(self, pairs: Sequence[Counterfactuals]) -> tuple[list[Estimate], Finding | None]:
        """Estimates the reliance on one attribute, from each pair of its levels."""
        estimates = [estimate for pair in pairs for estimate in self._reliance(pair)]
        limit = AcceptanceRange(-self.limits.reliance, self.limits.reliance)
        comparisons = [Comparison(estimate, limit) for estimate in estimates]
        finding = criteria.RELIANCE.evaluate(comparisons, pairs[0].attribute, len(self.cases))
        if finding and finding.verdict == "pass" and not all(pair.verified for pair in pairs):
            finding = replace(finding, verdict="inconclusive").noting(UNSETTLED_EDIT)
        return estimates, finding and criteria.RELIANCE.advised(finding, criteria.BETTER_EDIT)

    def robustness(
        self, shown: Interventions
    ) -> tuple[list[Estimate], list[Finding], list[Unexamined]]:
        """A default perturbation beyond the spread of real images is measured, and not judged."""
        made = {test: self.comparisons(test, pair) for test, pair in shown.edits.items()}
        margins, budget, findings = Margins(shown.spread, made), shown.budget, []
        for (check, _), tests in judged_tests(made, shown.spread).items():
            needed = [t for t in tests if not self.is_implied(t, tests, shown.edits.__getitem__)]
            comparisons = [own for test in needed for own in made[test]]
            planned = sum(len(made[test]) for test in tests)
            if finding := finding_of(comparisons, planned, budget.used if budget else 0):
                if finding.verdict == "pass" and needed != tests:
                    finding = finding.noting("Weaker strengths were cleared by the strongest.")
                finding = budget.advised(finding) if budget else finding
                is_perturbation = check is criteria.PERTURBATION
                findings.append(margins.explained(finding) if is_perturbation else finding)
        estimates = [own.estimate for comparisons in made.values() for own in comparisons]
        return [*estimates, *margins.estimates()], findings, list(margins.unexamined())

    def is_implied(self, test: str, tests: Sequence[str], pair_of: Callable[[str], Paired]) -> bool:
        """Whether the strongest edit of the test's kind and direction can stand for it.

        That one has had more images, and changes every decision that this one changes.
        """
        weak, strong = pair_of(test), pair_of(strongest_like(test, tests))
        if min(self._groups(weak.rows)) < FEWEST_TO_IMPLY:
            return False
        by_weak, by_strong = (set(pair.rows[self.flips(pair)]) for pair in (weak, strong))
        return len(weak.rows) < len(strong.rows) and by_weak <= by_strong

    def rules_out_change(self, test: str, pair: Paired) -> bool:
        """Whether no decision changed, among so many that an edit at the limit would change one."""
        limit = min(self._limit(test), self.limits.flipped)
        chance = (1 - limit) ** (2 * min(self._groups(pair.rows)))
        return chance <= NormalDist().cdf(-CLEAR_Z) and not self.flips(pair).any()

    def flips(self, pair: Paired) -> Mask:
        return self.task.decide(pair.before) != self.task.decide(pair.after)

    def comparisons(self, test: str, pair: Paired) -> list[Comparison]:
        size = self._limit(test)
        limits = {
            "rate_change": AcceptanceRange(-size, size),
            "auc_change": AcceptanceRange(-size),
            "flipped": AcceptanceRange(most=self.limits.flipped),
        }
        return [Comparison(change, limits[change.metric]) for change in self._changes(test, pair)]

    def _limit(self, test: str) -> float:
        return self.limits.marker if test.startswith(criteria.MARKED) else self.limits.perturbation

    def _changes(self, test: str, pair: Paired) -> Iterator[Estimate]:
        cases, rows, keys = self.cases, pair.rows, {"test": test, "basis": EDITED}
        yield from self._rate_changes("rate_change", pair, keys)
        flips, share = self.flips(pair), None
        if len(rows):
            share = Proportion(cases.bootstrap.mean(flips, rows), cases.groups_in(rows), len(rows))
        at_threshold = keys | {"threshold": self.task.threshold}
        yield Estimate("flipped", len(rows), share, None if share else TOO_FEW, at_threshold)
        if min(groups := self._groups(rows)) < FEWEST_FOR_RATE:
            yield Estimate("auc_change", len(rows), None, TOO_FEW, keys)
            return
        before, after = (
            auc(cases.bootstrap, rows, cases.labels[rows], scores)
            for scores in (pair.before, pair.after)
        )
        yield Estimate("auc_change", len(rows), Change(after - before, groups), None, keys)

    def _reliance(self, pair: Counterfactuals) -> Iterator[Estimate]:
        """An edit that goes part of the way to a class moves a fair model by that share."""
        keys = {name: getattr(pair, name) for name in ("attribute", "reference", "level")}
        labels, one_hot = self.cases.labels[pair.rows], np.mean(self._one_hot(pair), axis=0)
        estimates = self._rate_changes("reliance", pair, keys | {"basis": EDITED})
        for label, estimate in zip(self.task.positives, estimates, strict=True):
            if isinstance(change := estimate.statistic, Change):
                predicted = one_hot[:, label]
                separation = predicted[labels == label].mean() - predicted[labels != label].mean()
                bias = pair.drifts[self.task.classes[label]] * separation
                change = replace(change, allowance=_allowance(change.value, bias))
                estimate = replace(estimate, statistic=change, keys=estimate.keys | {"bias": bias})
            yield estimate

    def _rate_changes(self, metric: str, pair: Paired, keys: Row) -> Iterator[Estimate]:
        """The mean change in TPR and FPR, for each class. The other classes weigh equally."""
        before, after = self._one_hot(pair)
        groups, keys = self._groups(pair.rows), keys | {"threshold": self.task.threshold}
        enough = [label for label, count in enumerate(groups) if count >= FEWEST_FOR_RATE]
        kept = np.isin(self.cases.labels[pair.rows], enough)
        tpr, fpr, _ = self.cases.class_means((after - before)[kept], pair.rows[kept])
        for label in self.task.positives:
            class_keys = keys | {"class_name": self.task.classes[label]}
            negatives, change = [other for other in enough if other != label], None
            if label in enough and negatives:
                sizes = [groups[label], sum(groups[other] for other in negatives)]
                change = Change((tpr[:, label] + fpr[:, label]) / 2, sizes)
            yield Estimate(metric, len(pair.rows), change, None if change else TOO_FEW, class_keys)

    def _one_hot(self, pair: Paired) -> list[Floats]:
        classes = np.eye(len(self.task.classes))
        return [classes[self.task.decide(scores)] for scores in (pair.before, pair.after)]

    def _groups(self, rows: Integers) -> list[int]:
        labels = self.cases.labels[rows]
        return [self.cases.groups_in(rows[labels == k]) for k in range(len(self.task.classes))]


def _allowance(value: float, bias: float) -> Bounds:
    """How far below and above an edit's effect the true one may lie."""
    unbiased = value - bias
    understated, overstated = unbiased / MIN_CLOSED_SHARE, value / MAX_OVERSHOOT
    possible = value, unbiased - MIN_EDIT_ERROR, unbiased + MIN_EDIT_ERROR, understated, overstated
    return value - min(possible), max(possible) - value
