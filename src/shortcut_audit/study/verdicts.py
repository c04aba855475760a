"""Joins the findings of a study's audits, so that each model gets one verdict."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from shortcut_audit.audits.audit import NEEDS_A_SHIFT, Layout
from shortcut_audit.audits.registry import checks_of
from shortcut_audit.audits.unexamined import always_open
from shortcut_audit.core.checks import COVERAGE
from shortcut_audit.core.findings import DECIDING, Finding, Unexamined, ranked
from shortcut_audit.core.results import AuditResult
from shortcut_audit.core.storage import load
from shortcut_audit.core.wording import where
from shortcut_audit.data.cohort import Cohort
from shortcut_audit.study.schema import Study

NOT_REVIEWED = "The model was not reviewed, so nothing shows whether it works alike everywhere."


def load_results(study: Study, folder: Path) -> dict[str, Any]:
    """Opens the results of each planned audit in a study's folder of results."""

    def located(layout: Layout) -> Any:
        if isinstance(layout, Mapping):
            return {name: located(part) for name, part in layout.items()}
        return folder / layout if isinstance(layout, str) else list(map(located, layout))

    return {
        audit.name: load(checks_of(audit.name).results, located(audit.layout))
        for audit in study.planned
    }


def study_result(study: Study, cohort: Cohort, results: Mapping[str, Any]) -> AuditResult:
    """`results` maps each planned audit's name to its results."""
    parts = [
        checks_of(audit.name).evaluate(audit, cohort, results[audit.name])
        for audit in study.planned
    ]
    parts.append(AuditResult.of(_gaps(study), [*_skipped(study), *always_open(study.requirements)]))
    return joined(parts, list(study.audited))


def joined(parts: Sequence[AuditResult], names: list[str]) -> AuditResult:
    """One result for the models with these names."""
    findings = parts[-1].findings.head(0)
    for part in parts:
        added = _with_earlier_causes(_for_each_model(part.findings, names), findings)
        findings = pd.concat([findings, added], ignore_index=True)
    findings = findings.sort_values(
        "model", key=lambda models: models.map(names.index), kind="stable"
    )
    unexamined = pd.concat([part.unexamined for part in parts], ignore_index=True)
    summary = pd.concat([part.summary for part in parts], ignore_index=True)
    return AuditResult(ranked(findings), unexamined, summary)


def _for_each_model(findings: pd.DataFrame, names: list[str]) -> pd.DataFrame:
    """A finding that names no model applies to every model."""
    filled = (where(findings.fillna({"model": name}), model=name) for name in names)
    return pd.concat(filled, ignore_index=True)


def _with_earlier_causes(findings: pd.DataFrame, earlier: pd.DataFrame) -> pd.DataFrame:
    """Gives a finding the cause of an earlier finding about the same subject.

    For example, a shift in the site is part of the problem that the review calls `site or scanner`.
    """
    causes = earlier[earlier["verdict"] != "pass"].groupby(["model", "subject"])["cause"].first()
    shared = [
        causes.get((model, cause), cause) for model, cause in findings[["model", "cause"]].values
    ]
    return findings.assign(cause=findings["cause"].mask(findings["role"].isin(DECIDING), shared))


def _gaps(study: Study) -> Iterator[Finding]:
    for audit in study.all_audits:
        if audit.is_decisive and audit.name not in study.planned_audits:
            advice = f"Add `{audit.name}` to `audits`."
            yield COVERAGE.finding("inconclusive", NOT_REVIEWED, advice=advice)


def _skipped(study: Study) -> Iterator[Unexamined]:
    by_reason: dict[tuple[str, str], list[str]] = {}
    for audit in study.all_audits if study.needs_images else []:
        if audit.title and audit.name not in study.planned_audits:
            reason = "was not asked for.", "Add it to `audits`."
            if audit.missing_requirement == NEEDS_A_SHIFT:
                reason = "needs a shift between domains.", "Add one to `shifts`."
            elif audit.skip_reason:
                reason = audit.skip_reason, "Run it in a study that has what it needs."
            by_reason.setdefault(reason, []).append(audit.title)
    for (explanation, advice), titles in by_reason.items():
        listed, subject = ", ".join(titles), "each" if len(titles) > 1 else "it"
        yield Unexamined(f"{listed[0].upper()}{listed[1:]}: {subject} {explanation}", advice)
