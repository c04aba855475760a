"""Checks whether each shift's counterfactuals are classified as its target."""

from dataclasses import dataclass

import pandas as pd

from shortcut_audit.audits.counterfactuals.audit import CounterfactualsAudit
from shortcut_audit.audits.protocol import Checks
from shortcut_audit.core.errors import problems_in
from shortcut_audit.core.results import AuditResult
from shortcut_audit.data.cohort import Cohort
from shortcut_audit.data.variables import variables_of
from shortcut_audit.generators.interventions import new_values
from shortcut_audit.generators.store import Store
from shortcut_audit.generators.validity import edit_finding, effectiveness


@dataclass(frozen=True)
class Results:
    summary: pd.DataFrame
    stores: list[Store]


def evaluate(audit: CounterfactualsAudit, cohort: Cohort, results: Results) -> AuditResult:
    """Reports nothing if a stress test is planned, since that audit reports the same check."""
    if "stress" in audit.study.planned_audits:
        return AuditResult.of([])
    shifts = results.summary.groupby(["shift", "generator"], sort=False)
    return AuditResult.of(
        edit_finding(effectiveness(rows) | {"shift": shift}, generator)
        for (shift, generator), rows in shifts
    )


def problems(audit: CounterfactualsAudit, cohort: Cohort) -> list[str]:
    study, messages = audit.study, list[str]()
    for name, node in study.nodes.items():
        with problems_in(messages):
            variables_of(cohort.samples, {name: node})
    for intervention in study.interventions if not messages else []:
        with problems_in(messages):
            new_values(cohort.samples, study.nodes, intervention, audit.settings.split, study.seed)
    return messages


CHECKS = Checks(Results, evaluate, problems)
