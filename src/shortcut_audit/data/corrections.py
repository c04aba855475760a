"""Corrects the labels that a reader has marked as wrong, and says what that may do to a verdict."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import pandas as pd

from shortcut_audit.core.checks import Check
from shortcut_audit.core.errors import AuditError
from shortcut_audit.core.findings import Finding
from shortcut_audit.core.wording import count
from shortcut_audit.data.cohort import Cohort
from shortcut_audit.data.config.corrections import Correction
from shortcut_audit.data.config.dataset import TASK
from shortcut_audit.data.samples import for_task, tested

# Correcting this share of the rarest class moves its rate by no more than a point.
HARMLESS_SHARE = 0.01
CORRECTED = Check("corrected_labels", "Labels corrected beside the scores", role="data")
BLIND = (
    "Have a reader who sees no score check these cases among a random sample of others. Write the "
    "results into the table, and remove the corrections from the notes."
)


def corrected(cohort: Cohort, corrections: Sequence[Correction]) -> Cohort:
    """A unit's label goes to all of its images."""
    if not corrections:
        return cohort
    samples, tasks = cohort.samples.copy(), {task.name: task for task in cohort.tasks}
    for own in corrections:
        key, name = ("path", own.path) if own.path else ("sample_id", own.sample_id)
        rows, task = samples.index[samples[key].astype("str") == name], tasks.get(own.task)
        known = set[str]()
        if task:
            known = {task.classes[n] for n in cohort.by_unit.labels(task)[rows] if n >= 0}
        if not (task and known and known <= {own.was, own.label} and own.label in task.classes):
            raise AuditError(
                f"The notes correct {name} from {own.was!r} to {own.label!r}, but there is no such "
                "case with either label. They belong to other data: remove that correction."
            )
        is_meant = pd.Series(cohort.units.firsts).isin(cohort.units.firsts[rows])
        label = task.classes.index(own.label)
        if task.name:
            samples.loc[is_meant, TASK + task.name] = label
        if task is cohort.tasks[0]:
            samples.loc[is_meant, ["label", "class_name"]] = label, own.label
    return replace(cohort, samples=samples)


def correction_findings(cohort: Cohort, corrections: Sequence[Correction]) -> Iterator[Finding]:
    """A reader looks mostly at the model's mistakes, so corrections can only flatter it."""
    samples = tested(cohort.by_unit.samples)
    for task in cohort.tasks:
        cases = {own.path or own.sample_id for own in corrections if own.task == task.name}
        if number := len(cases):
            rarest = for_task(samples, task.name)["label"].value_counts().min()
            reason = f"A reader who saw the model's scores has corrected {count(number, 'label')}."
            if number <= HARMLESS_SHARE * rarest:
                finding = CORRECTED.finding("pass", f"{reason} That hardly moves the rates.")
            else:
                reason += " Wrong labels that agree with the model go unseen, which flatters it."
                finding = CORRECTED.finding("inconclusive", reason, advice=BLIND)
            yield finding.about(task=task.name)
