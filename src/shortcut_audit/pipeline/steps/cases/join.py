"""Joins the models' cases. Without a review, the table has no rows."""

from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from shortcut_audit.core.tables import read_table, write_table
from shortcut_audit.report.cases.table import COLUMNS


def main(cases: Path, parts: Sequence[Path] = ()) -> None:
    tables = [*map(read_table, parts)] or [pd.DataFrame(columns=list(COLUMNS)).astype(COLUMNS)]
    write_table(pd.concat(tables), cases)
