"""The review's part of a study's findings."""

from collections.abc import Iterator, Sequence

import pandas as pd

from shortcut_audit.audits.review.audit import ReviewAudit
from shortcut_audit.audits.review.results import Results
from shortcut_audit.audits.review.unexamined import of_a_study
from shortcut_audit.core.checks import Check
from shortcut_audit.core.findings import EDITED, Finding, worst
from shortcut_audit.core.results import AuditResult

REDRAWN = Check("redrawn", "Images redrawn by {}", role="evidence")


def redrawn_findings(checks: pd.DataFrame, names: Sequence[str]) -> Iterator[Finding]:
    """For each pair of levels, whether its edit is used."""
    for name in names:
        pairs = checks[checks["attribute"] == name].dropna(subset="verdict")
        if pairs.empty:
            reason = f"{name} was not redrawn: too few of its levels have enough images."
            yield REDRAWN.finding("inconclusive", reason, name)
        for (reference, level), rows in pairs.groupby(["reference", "level"], sort=False):
            told, unsettled = "passed their checks", rows["metric"][rows["verdict"] != "pass"]
            if len(doubts := rows["doubt"].dropna()):
                told = f"are not used: {'; '.join(doubts)}"
            elif len(unsettled):
                told = f"are used, though some checks are inconclusive: {', '.join(unsettled)}"
            reason = f"The images redrawn between {name} {reference} and {level} {told}."
            keys = {"reference": reference, "level": level, "basis": EDITED}
            yield REDRAWN.finding(worst(rows["verdict"]), reason, name, details=keys)


def evaluate(audit: ReviewAudit, samples: pd.DataFrame, results: Results) -> AuditResult:
    """Each model's own findings were made by its step. Those on the counterfactuals join them."""
    others = AuditResult.of(
        redrawn_findings(results.checks, list(audit.redrawn)),
        of_a_study(audit, samples, results.checks),
    )
    return AuditResult(
        pd.concat([*results.findings.values(), others.findings], ignore_index=True),
        pd.concat([*results.unexamined.values(), others.unexamined], ignore_index=True),
        results.summary,
    )
