"""Opens the files that the audit's rule file lists as its results."""

from collections.abc import Sequence
from pathlib import Path

from shortcut_audit.audits.compare.audit import CompareAudit
from shortcut_audit.audits.compare.pairing import Differences
from shortcut_audit.core.tables import read_table


def load(audit: CompareAudit, files: Sequence[Path]) -> Differences:
    return Differences(**{file.stem: read_table(file) for file in files})
