"""Opens the files that the audit's rule file lists as its results."""

from collections.abc import Sequence
from pathlib import Path

from shortcut_audit.audits.new_site.audit import NewSiteAudit
from shortcut_audit.audits.new_site.results import Results
from shortcut_audit.core.tables import read_table


def load(audit: NewSiteAudit, files: Sequence[Path]) -> Results:
    return Results(**{file.stem: read_table(file) for file in files})
