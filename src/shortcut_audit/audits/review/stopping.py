"""Shows a model edited images only until their check is settled.

The images come in a random order, and are looked at several times. An edit passes early only if
its intervals lie within the limits at three standard errors (Haybittle, 1971; Peto et al., 1976),
so the last look keeps its 95% interval. A check fails only on an edit's whole sample, so the value
that fails it is not one that chance had raised.
"""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from shortcut_audit.audits.review.edits import EditReview, Paired, check_of, finding_of
from shortcut_audit.audits.review.evaluation import EvaluationSet
from shortcut_audit.core.checks import CLEAR_Z, Comparison
from shortcut_audit.core.limits import Limits, Requirements
from shortcut_audit.core.metrics import Floats, Integers
from shortcut_audit.core.predictions import predictions_table
from shortcut_audit.core.tasks import Task
from shortcut_audit.core.thresholds import operating_points
from shortcut_audit.data.scores import task_probabilities

# The looks are this many images apart, or a third of the images so far if that is more.
STEP = 40
# A look at more than this share of the images takes them all.
LAST_SHARE = 0.9


class Looks:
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
        """The rows are in the sample's order, whatever the looks were."""
        seen = self._order[: self.count(test)]
        probabilities = np.concatenate(self._parts[test])[np.argsort(seen)]
        return predictions_table(self.sample.iloc[np.sort(seen)], probabilities)


@dataclass(frozen=True)
class Stopping:
    samples: pd.DataFrame
    # Each task with its test images.
    tasks: Sequence[tuple[Task, EvaluationSet]]
    clean: pd.DataFrame
    limits: Limits
    requirements: Requirements

    def run(self, looks: Looks, tests: Sequence[str]) -> None:
        by_check = defaultdict(list)
        for test in tests:
            by_check[check_of(test)].append(test)
        judges = [_Judge(self._review(*own), self.clean, looks) for own in self.tasks]
        for shared in by_check.values():
            _settle(looks, shared, judges)

    def _review(self, task: Task, cases: EvaluationSet) -> EditReview:
        """The edits are judged at the threshold that the review will take."""
        scored = (
            cases.labels,
            task_probabilities(self.clean, self.samples.loc[cases.index], task.name),
        )
        point, *_ = operating_points(task, *scored, self.requirements, self.limits)
        return EditReview(cases, point, self.limits)


def _settle(looks: Looks, tests: list[str], judges: list["_Judge"]) -> None:
    """`tests` share one check, which each task's judge makes."""
    whole, unsettled, count = len(looks.sample), tests, 0
    while unsettled:
        count += max(STEP, count // 3)
        for test in unsettled:
            looks.extend(test, count if count < LAST_SHARE * whole else whole)
        # The images that one task asks for may change another's finding.
        while suspect := next(filter(None, (judge.suspect(tests) for judge in judges)), None):
            looks.extend(suspect, whole)
        open_judges = [judge for judge in judges if not judge.failing(tests)]
        unsettled = [
            test
            for test in tests
            if looks.count(test) < whole and not all(judge.clears(test) for judge in open_judges)
        ]


class _Judge:
    """Makes one task's checks of the edits, on the images so far."""

    def __init__(self, review: EditReview, clean: pd.DataFrame, looks: Looks) -> None:
        self._review, self._looks = review, looks
        before = task_probabilities(clean, looks.sample, review.task.name)
        self._before = pd.DataFrame(before, looks.sample.index)
        self._made: dict[tuple[str, int], list[Comparison]] = {}

    def clears(self, test: str) -> bool:
        return all(
            not own.estimate.reason and own.limit.verdict(*own.estimate.interval(CLEAR_Z)) == "pass"
            for own in self._comparisons(test)
        )

    def failing(self, tests: list[str]) -> str | None:
        """The edit that the check fails for, if it does."""
        finding = finding_of([own for test in tests for own in self._comparisons(test)])
        return finding.details["test"] if finding and finding.verdict == "fail" else None

    def suspect(self, tests: list[str]) -> str | None:
        """The failing edit, if it has yet to show that on all its images."""
        test = self.failing(tests)
        return test if test and self._looks.count(test) < len(self._looks.sample) else None

    def _comparisons(self, test: str) -> list[Comparison]:
        if (key := (test, self._looks.count(test))) not in self._made:
            predictions, review = self._looks.predictions(test), self._review
            shown = self._looks.sample.loc[predictions.index]
            rows = review.cases.positions(shown.index)
            before = self._before.loc[shown.index].to_numpy()
            after = task_probabilities(predictions, shown, review.task.name)
            pair = Paired(rows[rows >= 0], before[rows >= 0], after[rows >= 0])
            self._made[key] = review.comparisons(test, pair)
        return self._made[key]
