"""Compares every forecast with the real change, over all models and shifts."""

from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from shortcut_audit.audits.stress.agreement import KEYS, agreement
from shortcut_audit.core.summaries import summary_table
from shortcut_audit.core.tables import read_table, write_table


def main(changes: Sequence[Path], summary: Path) -> None:
    write_table(summary_table(agreement(pd.concat(map(read_table, changes))), KEYS), summary)
