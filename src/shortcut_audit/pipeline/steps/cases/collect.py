"""Lists one model's cases, from the review's predictions."""

from pathlib import Path

from shortcut_audit.core.predictions import CLEAN
from shortcut_audit.core.storage import predictions_in
from shortcut_audit.core.tables import read_table, write_table
from shortcut_audit.report.cases.table import Scored, cases_table


def main(
    model: str,
    samples: Path,
    summary: Path,
    real: Path,
    cases: Path,
    edited: Path | None = None,
    members: Path | None = None,
) -> None:
    rows = read_table(summary).dropna(subset="threshold")
    points = rows.groupby(rows["task"].fillna(""))["threshold"].first()
    scored = Scored(
        predictions_in(real)[CLEAN],
        predictions_in(edited) if edited else {},
        {task or None: threshold for task, threshold in points.items()},
        read_table(members) if members else None,
    )
    write_table(cases_table(read_table(samples), model, scored), cases)
