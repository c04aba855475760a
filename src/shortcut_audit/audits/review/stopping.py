"""Shows a model edited images only until their check is settled.

The images come in a random order, and are looked at several times. An edit passes early only if
its intervals lie within the limits at three standard errors (Haybittle, 1971; Peto et al., 1976),
so the last look keeps its 95% interval. A check fails only on an edit's whole sample, so the value
that fails it is not one that chance had raised.
"""

from collections import defaultdict
from collections.abc import Callable, Sequence
from itertools import filterfalse

import numpy as np
import pandas as pd

from shortcut_audit.audits.review.edits import EditReview, Paired, check_of, finding_of
from shortcut_audit.audits.review.margins import breaks
from shortcut_audit.audits.subgroups.evaluation import EvaluationSet, task_rows
from shortcut_audit.core.checks import CLEAR_Z, Comparison
from shortcut_audit.core.limits import Criteria
from shortcut_audit.core.metrics import Floats, Integers
from shortcut_audit.core.predictions import predictions_table
from shortcut_audit.core.thresholds import operating_points
from shortcut_audit.data.cohort import Cohort
from shortcut_audit.edits.config import NO_SPREAD, Spread
from shortcut_audit.models.classifier import Classifier

# The looks are this many images apart, or a third of the images so far if that is more.
STEP = 40
# A look at more than this share of the images takes them all.
LAST_SHARE = 0.9
# A perturbation that decides nothing gets at most this many, which show a break at 25% of flips.
MARGIN_IMAGES = 120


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
    by_check, analyses = defaultdict(list), []
    for test in filterfalse(spread.excludes, tests):
        by_check[check_of(test)].append(test)
    for task in classifier.tasks(cohort):
        cases = EvaluationSet.of(cohort, task, criteria.seed, attributes=[])
        clean = cohort.task_scores(classifier.scores, task)[cases.index]
        # The edits are judged at the threshold that the review will take.
        points = operating_points(task, cases.labels, clean, criteria.requirements, criteria.limits)
        review = EditReview(cases, points[0], criteria.limits)
        analyses.append(_InterimAnalysis(review, cohort, clean, edited))
    for shared in by_check.values():
        _settle(edited, shared, analyses)
    for test in filter(spread.excludes, tests):
        edited.extend(test, STEP)
        if any(analysis.may_break(test) for analysis in analyses):
            edited.extend(test, MARGIN_IMAGES)


def _settle(edited: EditedSample, tests: list[str], analyses: list["_InterimAnalysis"]) -> None:
    """`tests` share one check, which each task's analysis makes."""
    whole, unsettled, count = len(edited.sample), tests, 0
    while unsettled:
        count += max(STEP, count // 3)
        for test in unsettled:
            edited.extend(test, count if count < LAST_SHARE * whole else whole)
        # The images that one task asks for may change another's finding.
        while suspect := next(
            filter(None, (analysis.suspect(tests) for analysis in analyses)), None
        ):
            edited.extend(suspect, whole)
        unfailed = [analysis for analysis in analyses if not analysis.failing(tests)]
        unsettled = [
            test
            for test in tests
            if edited.count(test) < whole
            and not all(analysis.clears(test) for analysis in unfailed)
        ]


class _InterimAnalysis:
    """Makes one task's checks of the edits, on the images so far."""

    def __init__(
        self, review: EditReview, cohort: Cohort, clean: Floats, edited: EditedSample
    ) -> None:
        self._review, self._cohort, self._clean, self._edited = review, cohort, clean, edited
        self._made: dict[tuple[str, int], list[Comparison]] = {}

    def clears(self, test: str) -> bool:
        return all(
            not own.estimate.reason and own.limit.verdict(*own.estimate.interval(CLEAR_Z)) == "pass"
            for own in self._comparisons(test)
        )

    def may_break(self, test: str) -> bool:
        """Whether a value lies beyond its limit, though not yet significantly."""
        made = self._comparisons(test)
        return not breaks(made) and any(own.limit.excess(own.estimate.value) > 0 for own in made)

    def failing(self, tests: list[str]) -> str | None:
        """The edit that the check fails for, if it does."""
        finding = finding_of([own for test in tests for own in self._comparisons(test)])
        return finding.details["test"] if finding and finding.verdict == "fail" else None

    def suspect(self, tests: list[str]) -> str | None:
        """The failing edit, if it has yet to show that on all its images."""
        test = self.failing(tests)
        return test if test and self._edited.count(test) < len(self._edited.sample) else None

    def _comparisons(self, test: str) -> list[Comparison]:
        if (key := (test, self._edited.count(test))) not in self._made:
            review, predictions = self._review, self._edited.predictions(test)
            rows, after = task_rows(self._cohort, review.task, review.cases, predictions)
            self._made[key] = review.comparisons(test, Paired(rows, self._clean[rows], after))
        return self._made[key]
