"""Compares each pair of models."""

from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from shortcut_audit.audits.compare.pairing import differences
from shortcut_audit.core.storage import tables_in
from shortcut_audit.core.tables import write_table


def main(pairs: list[tuple[str, str]], reviews: Sequence[Path], summary: Path, cases: Path) -> None:
    tables = {folder.name: tables_in(folder) for folder in reviews}
    found = [differences(model, baseline, tables) for model, baseline in pairs]
    write_table(pd.concat(each.summary for each in found), summary)
    write_table(pd.concat(each.cases for each in found), cases)
