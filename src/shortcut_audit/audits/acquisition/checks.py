"""The acquisition check's part of the result."""

from dataclasses import replace

import pandas as pd

from shortcut_audit.audits.acquisition.audit import AcquisitionAudit
from shortcut_audit.audits.acquisition.results import Adjusted, Results
from shortcut_audit.audits.outcomes import result_of
from shortcut_audit.audits.protocol import Checks
from shortcut_audit.core.results import AuditResult
from shortcut_audit.data.cohort import Cohort


def evaluate(audit: AcquisitionAudit, cohort: Cohort, results: Results) -> AuditResult:
    tables = {
        name: pd.concat((getattr(own, name) for own in results.values()), ignore_index=True)
        for name in ("divisions", "looks")
    }
    return replace(result_of(results), tables=tables)


CHECKS = Checks(dict[str, Adjusted], evaluate)
