"""The model's answers that a factor may move: one for each class that is compared with the rest."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import ndtri

from shortcut_audit.core.limits import Limits, Requirements
from shortcut_audit.core.metrics import Floats, log_odds
from shortcut_audit.core.summaries import Row
from shortcut_audit.core.tasks import Task, with_complement
from shortcut_audit.core.thresholds import operating_points
from shortcut_audit.data.samples import for_task


@dataclass(frozen=True)
class Outcome:
    """One class of one task, at the operating point at which the review judges the model."""

    task: Task
    label: int
    # The task's column among the model's outputs, if the model has several tasks.
    column: int | None
    # Each image's class, and -1 where it has no label.
    labels: NDArray[np.intp]

    @property
    def keys(self) -> Row:
        task = self.task
        return {
            "task": task.name,
            "class_name": task.classes[self.label],
            "threshold": task.threshold,
        }

    @property
    def sides(self) -> NDArray[np.intp]:
        """1 for the images of the class, 0 for those of the others, and -1 without a label."""
        return np.where(self.labels < 0, -1, self.labels == self.label)

    def flagged(self, probabilities: Floats) -> NDArray[np.bool_]:
        return self.task.decide(_of_task(probabilities, self.column)) == self.label

    def normal_scores(self, probabilities: Floats) -> Floats:
        """Only the order of the scores counts, so that a model's calibration changes nothing."""
        ranks = pd.Series(log_odds(_of_task(probabilities, self.column), self.label)).rank()
        return ndtri(ranks.to_numpy() / (len(ranks) + 1))


def outcomes_of(
    samples: pd.DataFrame,
    tasks: Sequence[Task],
    probabilities: Floats,
    requirements: Requirements,
    limits: Limits,
) -> Iterator[Outcome]:
    for number, task in enumerate(tasks):
        column = number if task.name else None
        labels = for_task(samples, task.name)["label"].fillna(-1).to_numpy(np.intp)
        scored = labels[labels >= 0], _of_task(probabilities, column)[labels >= 0]
        point = operating_points(task, *scored, requirements, limits)[0]
        yield from (Outcome(point, label, column, labels) for label in task.positives)


def _of_task(probabilities: Floats, column: int | None) -> Floats:
    return probabilities if column is None else with_complement(probabilities[:, column])
