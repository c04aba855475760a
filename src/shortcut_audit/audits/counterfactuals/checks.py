"""Checks whether each shift's counterfactuals are classified as its target."""

import pandas as pd

from shortcut_audit.audits.counterfactuals.audit import CounterfactualsAudit
from shortcut_audit.audits.counterfactuals.results import Results
from shortcut_audit.core.results import AuditResult
from shortcut_audit.generators.validity.effectiveness import effectiveness
from shortcut_audit.generators.validity.findings import edit_finding


def evaluate(audit: CounterfactualsAudit, samples: pd.DataFrame, results: Results) -> AuditResult:
    """Reports nothing if a stress test is planned, since that audit reports the same check."""
    if "stress" in audit.study.planned_audits:
        return AuditResult.of([])
    shifts = results.summary.groupby(["shift", "generator"], sort=False)
    return AuditResult.of(
        edit_finding(effectiveness(rows) | {"shift": shift}, generator)
        for (shift, generator), rows in shifts
    )
