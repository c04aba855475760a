"""Checks a model's loss at a shift's target that has labels, with the forecast beside it."""

from collections.abc import Iterator
from dataclasses import replace

import pandas as pd

from shortcut_audit.audits.stress.audit import StressAudit
from shortcut_audit.audits.stress.results import Results
from shortcut_audit.audits.stress.trust import closeness
from shortcut_audit.core.checks import AcceptanceRange, Check, Comparison
from shortcut_audit.core.estimates import Estimate
from shortcut_audit.core.findings import EDITED, REAL, Finding
from shortcut_audit.core.limits import Limits
from shortcut_audit.core.predictions import REAL_TARGET
from shortcut_audit.core.results import AuditResult
from shortcut_audit.core.wording import SIGNED, number, one, points, pooled, where
from shortcut_audit.data.config.shifts import Shift, target_of
from shortcut_audit.generators.store import COUNTERFACTUAL
from shortcut_audit.generators.validity.findings import edit_finding

RATES = {"tpr_change": "sensitivity", "fpr_change": "false-positive rate"}


def _change(estimate: Estimate) -> str:
    value, target = estimate.value, estimate.keys["target"]
    change = f"its AUC changes by {number(value, SIGNED)}"
    if rate := RATES.get(estimate.metric):
        change = f"its {rate} {'rises' if value > 0 else 'falls'} by {points(value)}"
    if estimate.keys["basis"] == REAL:
        return f"From the source to real images of {target}, {change}."
    return f"On counterfactuals of the source as {target}, {change}. This is a forecast."


FORECAST = Check(
    "forecast",
    "The shift {}",
    _change,
    "Before the shift {}, label images of its target, and choose and test a threshold there.",
)


def stress_findings(
    shift: Shift, summary: pd.DataFrame, checks: pd.DataFrame, realism: pd.DataFrame, limits: Limits
) -> Iterator[Finding]:
    """Yields the findings of one shift, whose rows the tables hold.

    A model with several seeds is evaluated by their mean.
    """
    for model, rows in pooled(summary).groupby("model", sort=False):
        keys, evidence = {"model": model, "shift": shift.key}, list[Finding]()
        for generator, generator_checks in checks.groupby("generator", sort=False):
            closeness_row = closeness(where(realism, model=model, generator=generator))
            evidence += (
                edit_finding(row, generator)
                for row in [*generator_checks.to_dict("records"), closeness_row]
            )
        measured = _evaluate_changes(shift, where(rows, test=REAL_TARGET), limits, REAL)
        # A target without labels gets its one finding from the estimate for a new site.
        if "value" in measured.details:
            finding = _overridden(_forecast(shift, rows, evidence, limits), measured)
            yield replace(finding, cause=shift.attribute).about(**keys)
        yield from (finding.about(**keys) for finding in evidence)


def _forecast(shift: Shift, rows: pd.DataFrame, evidence: list[Finding], limits: Limits) -> Finding:
    """Evaluates the forecast of the first generator that no check rejects."""
    forecasts = where(rows, test=COUNTERFACTUAL)
    first = forecasts.sort_values("unreliable", key=pd.notna, kind="stable").iloc[0]
    finding = _evaluate_changes(
        shift, where(forecasts, generator=first["generator"]), limits, EDITED
    )
    if pd.notna(first["unreliable"]):
        reason = f"The forecast is unreliable, because {first['unreliable']}."
        return FORECAST.finding("inconclusive", reason, shift.key, details={"basis": EDITED})
    unsettled = any(
        check.verdict != "pass" and check.subject == first["generator"] for check in evidence
    )
    if finding.verdict == "pass" and unsettled:
        note = "But a check of the edit is inconclusive, so the loss may be larger."
        return replace(finding, verdict="inconclusive").noting(note)
    return finding


def _overridden(forecast: Finding, measured: Finding) -> Finding:
    """A measurement that is too imprecise to decide still keeps a forecast from passing."""
    if measured.verdict == "inconclusive" and forecast.verdict == "fail":
        return forecast.noting("The labelled images of the target are too few to decide.")
    if forecast.verdict not in (measured.verdict, "inconclusive"):
        return measured.noting(f"This overrides a forecast that would {forecast.verdict}.")
    return measured


def _evaluate_changes(shift: Shift, rows: pd.DataFrame, limits: Limits, basis: str) -> Finding:
    metric_limits = {
        "auc_change": AcceptanceRange(-limits.forecast),
        "tpr_change": AcceptanceRange(-limits.subgroup),
        "fpr_change": AcceptanceRange(most=limits.subgroup),
    }
    keys = {"basis": basis, "target": target_of(shift)}
    comparisons = [
        Comparison(Estimate.from_row(one(rows, metric=metric), **keys), limit)
        for metric, limit in metric_limits.items()
    ]
    finding = FORECAST.evaluate(comparisons, shift.key)
    assert finding, "Each comparison is required."
    return finding


def evaluate(audit: StressAudit, samples: pd.DataFrame, results: Results) -> AuditResult:
    findings: list[Finding] = []
    for shift in audit.study.shifts:
        rows = results.of(shift)
        findings += stress_findings(
            shift, rows.summary, rows.checks, rows.realism, audit.study.limits
        )
    return AuditResult.of(findings)
