"""The review's part of a study's findings."""

from collections.abc import Iterator, Sequence

import pandas as pd

from shortcut_audit.audits.protocol import Checks
from shortcut_audit.audits.review.audit import ReviewAudit
from shortcut_audit.audits.review.evaluation import EvaluationSet
from shortcut_audit.audits.review.results import Results
from shortcut_audit.audits.review.unexamined import unexamined_in_study
from shortcut_audit.core.checks import Check
from shortcut_audit.core.errors import problems_in
from shortcut_audit.core.findings import EDITED, Finding, worst
from shortcut_audit.core.results import AuditResult
from shortcut_audit.core.tasks import Task
from shortcut_audit.data.cohort import Cohort
from shortcut_audit.data.discovered import rank_in
from shortcut_audit.data.samples import (
    attribute,
    class_names,
    each_task,
    for_task,
    labelled,
    spelled_as_in,
)
from shortcut_audit.data.training_table import seen_in_training

COUNTERFACTUAL_VALIDITY = Check("redrawn", "Counterfactuals of {}", role="evidence")


def counterfactual_findings(checks: pd.DataFrame, names: Sequence[str]) -> Iterator[Finding]:
    """Says for each pair of levels whether its counterfactuals are used."""
    for name in names:
        pairs = checks[checks["attribute"] == name].dropna(subset="verdict")
        if pairs.empty:
            reason = f"{name} has no counterfactuals: too few of its levels have enough images."
            yield COUNTERFACTUAL_VALIDITY.finding("inconclusive", reason, name)
        for (reference, level), rows in pairs.groupby(["reference", "level"], sort=False):
            status, unsettled = "passed their checks", rows["metric"][rows["verdict"] != "pass"]
            if len(failure_reasons := rows["doubt"].dropna()):
                status = f"are not used: {'; '.join(failure_reasons)}"
            elif len(unsettled):
                status = f"are used, though some checks are inconclusive: {', '.join(unsettled)}"
            reason = f"The counterfactuals between {name} {reference} and {level} {status}."
            keys = {"reference": reference, "level": level, "basis": EDITED}
            yield COUNTERFACTUAL_VALIDITY.finding(
                worst(rows["verdict"]), reason, name, details=keys
            )


def evaluate(audit: ReviewAudit, cohort: Cohort, results: Results) -> AuditResult:
    """Joins the findings from each model's step with the findings on the counterfactuals."""
    others = AuditResult.of(
        counterfactual_findings(results.checks, list(audit.counterfactual_specs)),
        unexamined_in_study(audit, cohort.samples, results.checks),
    )
    return AuditResult(
        pd.concat([*results.findings.values(), others.findings], ignore_index=True),
        pd.concat([*results.unexamined.values(), others.unexamined], ignore_index=True),
        results.summary,
    )


def problems(audit: ReviewAudit, cohort: Cohort) -> list[str]:
    study, messages, reviewed = audit.study, list[str](), audit.settings.attributes
    discovered = [name for name in reviewed or [] if rank_in(name) and name not in cohort.samples]
    if discovered and "discovery" not in study.planned_audits:
        messages.append(
            f"review.attributes has {discovered[0]!r}, a candidate of discovery, which does not "
            "run. Add `discovery` to `audits` and give a model that can be run, or remove the name."
        )
    reviewed = reviewed and [name for name in reviewed if name not in discovered]
    for name in [*(reviewed or []), *audit.settings.categorical, *audit.counterfactual_specs]:
        with problems_in(messages):
            attribute(cohort.samples, name)
    for name, values in study.requirements.target.items():
        with problems_in(messages):
            spelled_as_in(attribute(cohort.samples, name), values)
    classes = class_names(cohort.samples)
    with problems_in(messages):
        study.requirements.require_known(
            [Task(tuple(classes), name=task) for task in each_task(cohort.samples)]
        )
    if not messages:
        with problems_in(messages):
            EvaluationSet.of(cohort.samples, study.seed, reviewed, audit.settings.categorical)
    if reviewed is not None and (unused := set(audit.settings.redraw or []) - set(reviewed)):
        messages.append(f"review.redraw has {min(unused)!r}. Add it to review.attributes too.")
    for task in each_task(cohort.samples):
        if labelled(for_task(cohort.samples, task), "test")["label"].nunique() < 2:
            what = f"The task {task!r}" if task else "A review"
            messages.append(
                f"{what} needs labelled test images of two classes or more. Add labels."
            )
    for model in study.external:
        if model.threshold is not None and len(classes) > 2:
            messages.append(
                "A threshold separates two classes, and the dataset has more. "
                f"Remove the threshold of {model.name}."
            )
        if model.trained_on:
            with problems_in(messages):
                seen_in_training(cohort.samples, study.dataset.source, model.trained_on)
    return messages


CHECKS = Checks(Results, evaluate, problems)
