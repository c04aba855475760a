"""Fails if a finding does, so that a release can wait on the audit."""

import logging
from pathlib import Path

from shortcut_audit.core.errors import AuditError, require_none
from shortcut_audit.core.tables import read_table

log = logging.getLogger(__name__)


def main(findings: Path, report: Path) -> None:
    table = read_table(findings)
    if table.empty:
        raise AuditError("The study has no finding to pass. Add `review` to its `audits`.")
    failed = table[table["verdict"] == "fail"]
    lines = [f"{own.model}, {own.check}: {own.reason}" for own in failed.itertuples()]
    require_none(lines, f"These findings fail. {report} has the evidence.")
    open_ones = (table["verdict"] == "inconclusive").sum()
    log.info("No finding fails, and %d of %d are inconclusive.", open_ones, len(table))
