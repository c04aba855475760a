"""Opens the files that the audit's rule file lists as its results."""

from collections.abc import Sequence
from pathlib import Path

from shortcut_audit.audits.oodselect.audit import OODSelectAudit
from shortcut_audit.audits.oodselect.results import Results
from shortcut_audit.core.tables import read_table


def load(audit: OODSelectAudit, files: Sequence[Path]) -> Results:
    return Results(
        {
            shift.key: {
                f.stem: read_table(f) for f in files if f.parts[-3:-1] == ("oodselect", shift.key)
            }
            for shift in audit.study.shifts
        }
    )
