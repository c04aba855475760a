"""Shows a model edited images only until their check is settled.

The images come in a random order, and are looked at several times. An edit passes early if its
intervals lie within the limits at three standard errors (Haybittle, 1971; Peto et al., 1976), so
the last look keeps its 95% interval. It also passes if it has changed no decision among enough
images, or if the strongest edit of its kind stands for it. A check fails only on an edit's whole
sample, so the value that fails it is not one that chance had raised.

The worst edit goes first. Once it has had all images and rules out a pass, the others go on only
while they may still fail (stochastic curtailment; Lan, Simon and Halperin, 1982).
"""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np
import pandas as pd

from shortcut_audit.audits.review.edits import EditReview, Paired, finding_of, judged_tests
from shortcut_audit.audits.review.margins import breaks
from shortcut_audit.audits.subgroups.evaluation import EvaluationSet, task_rows
from shortcut_audit.core.checks import CLEAR_Z, Comparison
from shortcut_audit.core.estimates import Z_95, Stated, corrected
from shortcut_audit.core.findings import Verdict
from shortcut_audit.core.limits import Criteria
from shortcut_audit.core.metrics import Floats, Integers
from shortcut_audit.core.predictions import predictions_table
from shortcut_audit.core.thresholds import operating_points
from shortcut_audit.data.cohort import Cohort
from shortcut_audit.edits.config import NO_SPREAD, Spread, strongest_like
from shortcut_audit.models.classifier import Classifier

# The looks are this many images apart, or a third of the images so far if that is more.
STEP = 40
# A look at more than this share of the images takes them all.
LAST_SHARE = 0.9
# A perturbation that may break the model gets this many, which show a break at 25% of flips.
MARGIN_IMAGES = 120
# An edit is stopped for futility if its chance of failing on all images is under one in a hundred.
FUTILE_Z = 2.33


class EditedSample:
    """The predictions under each edit so far. `score` takes a test and positions in `sample`."""

    def __init__(self, sample: pd.DataFrame, score: Callable[[str, Integers], Floats]) -> None:
        self.sample, self._score = sample, score
        self._order = np.random.default_rng(0).permutation(len(sample))
        self._parts: dict[str, list[Floats]] = defaultdict(list)

    def count(self, test: str) -> int:
        return sum(map(len, self._parts[test]))

    def extend(self, test: str, count: int) -> None:
        if len(positions := self._order[self.count(test) : count]):
            self._parts[test].append(self._score(test, positions))

    def is_whole(self, test: str) -> bool:
        return self.count(test) == len(self.sample)

    def look_further(self, test: str) -> None:
        count = self.count(test) + max(STEP, self.count(test) // 3)
        self.extend(test, count if count < LAST_SHARE * len(self.sample) else len(self.sample))

    def predictions(self, test: str) -> pd.DataFrame:
        """The rows are in the sample's order, in whichever order they were scored."""
        seen = self._order[: self.count(test)]
        probabilities = np.concatenate(self._parts[test])[np.argsort(seen)]
        return predictions_table(self.sample.iloc[np.sort(seen)], probabilities)


def score_until_settled(
    edited: EditedSample,
    tests: Sequence[str],
    cohort: Cohort,
    classifier: Classifier,
    criteria: Criteria,
    spread: Spread = NO_SPREAD,
) -> None:
    analyses = []
    for task in classifier.tasks(cohort):
        cases = EvaluationSet.of(cohort, task, criteria.seed, attributes=[])
        clean = cohort.task_scores(classifier.scores, task)[cases.index]
        # The edits are judged at the threshold that the review will take.
        points = operating_points(task, cases.labels, clean, criteria.requirements, criteria.limits)
        review = EditReview(cases, points[0], criteria.limits)
        analyses.append(_InterimAnalysis(review, cohort, clean, edited))
    for test in tests:
        edited.look_further(test)
        if spread.side_of(test) and any(analysis.may_break(test) for analysis in analyses):
            edited.extend(test, MARGIN_IMAGES)
    for shared in judged_tests(tests, spread).values():
        _settle(edited, shared, analyses)


def _settle(edited: EditedSample, tests: list[str], analyses: list["_InterimAnalysis"]) -> None:
    """`tests` share one check, which each task's analysis makes."""

    def urgency(test: str) -> tuple[bool, float]:
        is_strongest = test == strongest_like(test, tests)
        return is_strongest, max(analysis.excess(test) for analysis in analyses)

    def is_open(test: str) -> bool:
        return not edited.is_whole(test) and any(own.needs(test, tests) for own in analyses)

    # The images that one task asks for may reopen an edit for another.
    while unsettled := list(filter(is_open, tests)):
        for test in sorted(unsettled, key=urgency, reverse=True):
            while is_open(test):
                edited.look_further(test)


class _InterimAnalysis:
    """Makes one task's checks of the edits, on the images so far."""

    def __init__(
        self, review: EditReview, cohort: Cohort, clean: Floats, edited: EditedSample
    ) -> None:
        self._review, self._cohort, self._clean, self._edited = review, cohort, clean, edited
        self._look_at = cache(self._new_look)

    def needs(self, test: str, tests: list[str]) -> bool:
        """Whether more images of this edit could change the check that `tests` share."""
        look, whole = self._look(test), filter(self._edited.is_whole, tests)
        ended = {own.verdict(len(tests)): own for own in map(self._look, whole)}
        if "fail" in ended or self._review.is_implied(test, tests, lambda t: self._look(t).pair):
            return False
        if blocking := ended.get("inconclusive"):
            return len(look.measured) < len(blocking.measured) or look.may_fail(len(tests))
        is_unmoved = self._review.rules_out_change(test, look.pair)
        return not look.passes(Z_95 if is_unmoved else CLEAR_Z)

    def excess(self, test: str) -> float:
        """How far the edit's worst value lies beyond its limit."""
        values = [own.limit.excess(own.estimate.value) for own in self._look(test).measured]
        return max(values, default=-math.inf)

    def may_break(self, test: str) -> bool:
        """Whether a value lies beyond its limit, though not yet significantly."""
        return self.excess(test) > 0 and not breaks(self._look(test).comparisons)

    def _look(self, test: str) -> "_Look":
        return self._look_at(test, self._edited.count(test))

    def _new_look(self, test: str, count: int) -> "_Look":
        review, predictions = self._review, self._edited.predictions(test)
        rows, after = task_rows(self._cohort, review.task, review.cases, predictions)
        pair = Paired(rows, self._clean[rows], after)
        return _Look(pair, review.comparisons(test, pair), count / len(self._edited.sample))


@dataclass(frozen=True)
class _Look:
    """One edit's comparisons, on this `share` of the images that it may get."""

    pair: Paired
    comparisons: list[Comparison]
    share: float

    @property
    def measured(self) -> list[Comparison]:
        return [own for own in self.comparisons if not own.estimate.reason]

    def passes(self, z: float) -> bool:
        return all(
            not own.estimate.reason and own.limit.verdict(*own.estimate.interval(z)) == "pass"
            for own in self.comparisons
        )

    def verdict(self, tests: int) -> Verdict | None:
        """The verdict of this edit, corrected for so many tests."""
        finding = finding_of(self.comparisons, tests * len(self.comparisons))
        return finding.verdict if finding else None

    def may_fail(self, tests: int) -> bool:
        """Whether the remaining images may yet put a value significantly beyond its limit."""
        final = corrected(Z_95, tests * len(self.comparisons))
        z = FUTILE_Z * math.sqrt(1 - self.share) - final * math.sqrt(self.share)
        for own in self.measured:
            low, high = Stated(own.estimate.value, *own.estimate.interval()).bounds(z)
            if low < own.limit.least or high > own.limit.most:
                return True
        return False
