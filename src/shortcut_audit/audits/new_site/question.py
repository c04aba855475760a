"""One class of one task, with its scores at home and at the new site."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from shortcut_audit.audits.new_site.config import Expectation
from shortcut_audit.core.limits import Limits, Requirements
from shortcut_audit.core.metrics import Floats, Integers
from shortcut_audit.core.tasks import THRESHOLD_TOLERANCE, Task
from shortcut_audit.core.thresholds import operating_points

RATES = ("sensitivity", "specificity")


@dataclass(frozen=True)
class Images:
    """A label of -1 is unknown."""

    ids: pd.Index
    groups: Integers
    labels: Integers
    probabilities: Floats


@dataclass(frozen=True)
class Move:
    """A model's outputs for one task."""

    task: Task
    reference: Images
    # Its labels are those that came back from the worklist.
    target: Images
    # The reference's probabilities after a null edit, and as counterfactuals of the target.
    forecast: Sequence[Floats] = ()
    # The dataset's own labels of the target. The estimate never sees them.
    truth: Integers | None = None

    def questions(
        self, expected: Expectation, required: Requirements, limits: Limits
    ) -> Iterator["Question"]:
        home = self.reference.labels, self.reference.probabilities
        task = operating_points(self.task, *home, required, limits)[0]
        for label in task.positives:
            ends = expected.named(task.name or task.classes[label]) or expected.named("")
            if not ends and task.is_binary and (other := expected.named(task.classes[0])):
                ends = 1 - other[1], 1 - other[0]
            if not ends and (share := required.of("prevalence", task, label)):
                ends = share, share
            least = {rate: required.of(rate, task, label) or limits.rate for rate in RATES}
            yield Question(replace(self, task=task), label, ends, least)


@dataclass(frozen=True)
class Question:
    move: Move
    label: int
    # The least and the greatest prevalence at the new site, if the user knows them.
    prevalence: tuple[float, float] | None
    # The least sensitivity and specificity.
    required: dict[str, float]

    @property
    def keys(self) -> dict[str, object]:
        task = self.move.task
        name = task.classes[self.label]
        return {"task": task.name, "class_name": name, "threshold": task.threshold}

    @property
    def threshold(self) -> float:
        declared = self.move.task.threshold
        return 0.5 if declared is None else declared * (1 - THRESHOLD_TOLERANCE)

    @property
    def positive(self) -> NDArray[np.bool_]:
        return self.move.reference.labels == self.label

    def scores(self, probabilities: Floats) -> Floats:
        """Among several classes, the score reaches 0.5 where this one becomes the likeliest."""
        own = probabilities[:, self.label]
        if self.move.task.is_binary:
            return own
        return own / (own + np.delete(probabilities, self.label, axis=1).max(axis=1))
