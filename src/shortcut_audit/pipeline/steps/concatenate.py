"""Joins the summaries of an audit's shifts."""

from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from shortcut_audit.core.tables import read_table, write_table


def main(parts: Sequence[Path], summary: Path) -> None:
    write_table(pd.concat(map(read_table, parts)), summary)
