"""Checks each attribute's redrawn images, before any reliance is read from them."""

from collections.abc import Sequence
from pathlib import Path

from shortcut_audit.audits.review.config import Redrawing
from shortcut_audit.audits.review.counterfactuals import KEYS, Redrawn, drawn_levels
from shortcut_audit.audits.review.evaluation import EvaluationSet
from shortcut_audit.audits.review.steps.load import read_fold
from shortcut_audit.core.summaries import Row, summary_table
from shortcut_audit.core.tables import read_table, write_table


def main(
    redrawings: list[Redrawing],
    seed: int,
    samples: Path,
    checks: Path,
    redrawn: Sequence[Path] = (),
) -> None:
    """`redrawn` has folders that end in <attribute>/<fold>."""
    table, rows = read_table(samples), list[Row]()
    cases = EvaluationSet.of(table, seed, [])
    for redrawing in redrawings:
        folds = [
            read_fold(folder) for folder in redrawn if folder.parent.name == redrawing.attribute
        ]
        levels = list(drawn_levels(table, redrawing).categories)
        rows += Redrawn(cases, redrawing, levels, folds).checks()
    write_table(summary_table(rows, KEYS), checks)
