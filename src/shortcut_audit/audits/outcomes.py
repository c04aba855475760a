"""Sets each class of each task against the rest, as the audits of shortcuts look at a model."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import ndtri

from shortcut_audit.core.estimates import Estimate
from shortcut_audit.core.findings import Finding, Unexamined, findings_table, unexamined_table
from shortcut_audit.core.limits import Criteria
from shortcut_audit.core.metrics import Floats, Integers, Mask, log_odds
from shortcut_audit.core.results import AuditResult
from shortcut_audit.core.storage import Stored
from shortcut_audit.core.summaries import Row, summary_table
from shortcut_audit.core.tasks import Task, with_complement
from shortcut_audit.core.thresholds import operating_points
from shortcut_audit.core.wording import where
from shortcut_audit.data.samples import for_task

SUMMARY_KEYS = {
    **dict.fromkeys(["model", "task", "class_name", "basis"], "str"),
    "threshold": "float64",
}


@dataclass(frozen=True)
class Outcome:
    """One class of one task, at the operating point at which the review judges the model."""

    task: Task
    label: int
    # The task's column among the model's outputs, if the model has several tasks.
    column: int | None
    # Each image's class, and -1 where it has no label.
    labels: Integers

    @property
    def keys(self) -> Row:
        task = self.task
        name = task.classes[self.label]
        return {"task": task.name, "class_name": name, "threshold": task.threshold}

    @property
    def sides(self) -> Integers:
        """Returns 1 for the images of the class, 0 for the others, and -1 without a label."""
        return np.where(self.labels < 0, -1, self.labels == self.label)

    def flagged(self, probabilities: Floats) -> Mask:
        return self.task.decide(_of_task(probabilities, self.column)) == self.label

    def ranks(self, probabilities: Floats) -> Floats:
        """Only the order of the scores counts, so that a model's calibration changes nothing."""
        scores = log_odds(_of_task(probabilities, self.column), self.label)
        return pd.Series(scores).rank().to_numpy()

    def normal_scores(self, probabilities: Floats) -> Floats:
        return ndtri(self.ranks(probabilities) / (len(probabilities) + 1))


def outcomes_of(
    samples: pd.DataFrame, tasks: Sequence[Task], probabilities: Floats, criteria: Criteria
) -> Iterator[Outcome]:
    """`probabilities` has the model's scores for these samples."""
    for number, task in enumerate(tasks):
        column = number if task.name else None
        labels = for_task(samples, task.name)["label"].fillna(-1).to_numpy(np.intp)
        scored = labels[labels >= 0], _of_task(probabilities, column)[labels >= 0]
        point = operating_points(task, *scored, criteria.requirements, criteria.limits)[0]
        yield from (Outcome(point, label, column, labels) for label in task.positives)


@dataclass(frozen=True)
class Judged(Stored):
    """What an audit has measured of one model's outcomes, and what it makes of that."""

    summary: pd.DataFrame
    findings: pd.DataFrame
    unexamined: pd.DataFrame

    @staticmethod
    def of(
        model: str,
        estimates: Iterable[Estimate],
        findings: Iterable[Finding],
        unexamined: Iterable[Unexamined],
    ) -> "Judged":
        summary = summary_table((estimate.to_row() for estimate in estimates), SUMMARY_KEYS)
        tables = summary, findings_table(findings), unexamined_table(unexamined)
        return Judged(*(table.assign(model=model) for table in tables))


def result_of(results: Mapping[str, Judged]) -> AuditResult:
    """Joins the results of all models."""
    names = "findings", "unexamined", "summary"
    tables = ((getattr(own, name) for own in results.values()) for name in names)
    findings, unexamined, summary = (pd.concat(own, ignore_index=True) for own in tables)
    return AuditResult(findings, unexamined, summary)


def of_outcome(table: pd.DataFrame, keys: pd.Series) -> pd.DataFrame:
    """Picks the rows that have the task and the class of another row."""
    return where(table, **keys[["task", "class_name"]].dropna())


def outcome_name(keys: pd.Series) -> str:
    if pd.notna(keys["task"]):
        return keys["task"]
    is_plain = pd.notna(keys["threshold"]) and keys["class_name"] in ("1", "True")
    return "the label" if is_plain else f"“{keys['class_name']}”"


def _of_task(probabilities: Floats, column: int | None) -> Floats:
    return probabilities if column is None else with_complement(probabilities[:, column])
