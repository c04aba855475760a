"""Opens the files that the audit's rule file lists as its results."""

from collections.abc import Sequence
from pathlib import Path

from shortcut_audit.audits.discovery.audit import DiscoveryAudit
from shortcut_audit.audits.discovery.results import Discoveries, Results
from shortcut_audit.core.folders import arrays_in
from shortcut_audit.core.tables import read_table
from shortcut_audit.core.wording import where


def load(audit: DiscoveryAudit, files: Sequence[Path]) -> Results:
    tables = {file.stem: file for file in files}
    candidates, summary = (read_table(tables[name]) for name in ("candidates", "summary"))
    groups = {file.parent.name: file for file in files if file.stem == "groups"}
    folders = {file.parent.name: file for file in files if file.name == "examples"}
    return {
        model: Discoveries(
            where(candidates, model=model),
            where(summary, model=model),
            arrays_in(folder),
            read_table(groups[model]),
        )
        for model, folder in folders.items()
    }
