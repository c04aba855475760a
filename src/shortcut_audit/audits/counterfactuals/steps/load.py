"""Opens the files that the audit's rule file lists as its results."""

from collections.abc import Sequence
from pathlib import Path

from shortcut_audit.audits.counterfactuals.audit import CounterfactualsAudit
from shortcut_audit.audits.counterfactuals.results import Results
from shortcut_audit.core.tables import read_table
from shortcut_audit.generators.store_files import open_store


def load(audit: CounterfactualsAudit, files: Sequence[Path]) -> Results:
    summary, *stores = files
    return Results(read_table(summary), list(map(open_store, stores)))
