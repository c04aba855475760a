"""Writes cases.parquet from the review's predictions."""

from collections.abc import Sequence
from pathlib import Path

from shortcut_audit.core.folders import predictions_in
from shortcut_audit.core.predictions import CLEAN
from shortcut_audit.core.tables import read_table, write_table
from shortcut_audit.report.cases.table import Scored, cases_table


def main(
    samples: Path,
    cases: Path,
    summaries: Sequence[Path] = (),
    real: Sequence[Path] = (),
    edited: Sequence[Path] = (),
    members: Sequence[Path] = (),
) -> None:
    """Each of the files lies in a folder with its model's name."""
    models = {}
    edits, slices = ({path.parent.name: path for path in paths} for paths in (edited, members))
    for summary, folder in zip(summaries, real, strict=True):
        name, rows = folder.parent.name, read_table(summary).dropna(subset="threshold")
        points = rows.groupby(rows["task"].fillna(""))["threshold"].first()
        models[name] = Scored(
            predictions_in(folder)[CLEAN],
            predictions_in(edits[name]) if name in edits else {},
            {task or None: threshold for task, threshold in points.items()},
            read_table(slices[name]) if name in slices else None,
        )
    write_table(cases_table(read_table(samples), models), cases)
