"""Opens the files that the audit's rule file lists as its results."""

import json
from collections.abc import Sequence
from pathlib import Path

from shortcut_audit.audits.repair.audit import RepairAudit
from shortcut_audit.audits.repair.results import Recipe, Results
from shortcut_audit.core.tables import read_table


def load(audit: RepairAudit, files: Sequence[Path]) -> Results:
    named = {file.stem: file for file in files}
    recipe = Recipe(**json.loads(named["recipe"].read_text(encoding="utf-8")))
    return Results(recipe, read_table(named["summary"]), read_table(named["trials"]))
