"""The review's part of a study's findings."""

from collections.abc import Iterator, Sequence

import pandas as pd

from shortcut_audit.audits.review.audit import ReviewAudit
from shortcut_audit.audits.review.results import Results
from shortcut_audit.audits.review.unexamined import unexamined_in_study
from shortcut_audit.core.checks import Check
from shortcut_audit.core.findings import EDITED, Finding, worst
from shortcut_audit.core.results import AuditResult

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


def evaluate(audit: ReviewAudit, samples: pd.DataFrame, results: Results) -> AuditResult:
    """Joins the findings from each model's step with the findings on the counterfactuals."""
    others = AuditResult.of(
        counterfactual_findings(results.checks, list(audit.counterfactual_specs)),
        unexamined_in_study(audit, samples, results.checks),
    )
    return AuditResult(
        pd.concat([*results.findings.values(), others.findings], ignore_index=True),
        pd.concat([*results.unexamined.values(), others.unexamined], ignore_index=True),
        results.summary,
    )
