"""Fails if any finding fails, so that a release can depend on the audit."""

import logging
from pathlib import Path

from shortcut_audit.core.errors import AuditError, require_none
from shortcut_audit.core.findings import deciding
from shortcut_audit.core.tables import read_table

log = logging.getLogger(__name__)


def main(findings: Path, report: Path) -> None:
    table = deciding(read_table(findings))
    if not (table["role"] == "model").any():
        raise AuditError("The study has no finding to pass. Add `review` to its `audits`.")
    failed = table[table["verdict"] == "fail"]
    lines = [
        f"{', '.join(finding[['model', 'task', 'check']].dropna())}: {finding['reason']}"
        for _, finding in failed.iterrows()
    ]
    require_none(lines, f"These findings fail. {report} has the evidence.")
    inconclusive = (table["verdict"] == "inconclusive").sum()
    log.info("No finding fails, and %d of %d are inconclusive.", inconclusive, len(table))
