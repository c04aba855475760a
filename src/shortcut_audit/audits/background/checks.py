"""The background check's part of the result."""

from shortcut_audit.audits.background.audit import BackgroundAudit
from shortcut_audit.audits.background.results import Results, Swaps
from shortcut_audit.audits.outcomes import result_of
from shortcut_audit.audits.protocol import Checks
from shortcut_audit.core.results import AuditResult
from shortcut_audit.data.cohort import Cohort


def evaluate(audit: BackgroundAudit, cohort: Cohort, results: Results) -> AuditResult:
    return result_of(results)


CHECKS = Checks(dict[str, Swaps], evaluate)
