"""Opens the files that the audit's rule file lists as its results."""

from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from shortcut_audit.audits.stress.audit import StressAudit
from shortcut_audit.audits.stress.results import TABLES, Results
from shortcut_audit.core.tables import read_table
from shortcut_audit.generators.store_files import open_store


def load(audit: StressAudit, files: Sequence[Path]) -> Results:
    tables = {
        name: pd.concat(
            (read_table(f) for f in files if f.name == f"{name}.parquet"), ignore_index=True
        )
        for name in TABLES
    }
    return Results(**tables, stores=[open_store(file) for file in files if file.is_dir()])
