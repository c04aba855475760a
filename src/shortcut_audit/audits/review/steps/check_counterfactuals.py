"""Checks each attribute's counterfactuals, before any reliance is read from them."""

from collections.abc import Sequence
from pathlib import Path

from shortcut_audit.audits.review.config import CounterfactualSpec
from shortcut_audit.audits.review.counterfactuals import (
    KEYS,
    CounterfactualValidator,
    counterfactual_levels,
)
from shortcut_audit.audits.review.evaluation import EvaluationSet
from shortcut_audit.audits.review.results import Fold
from shortcut_audit.core.summaries import Row, summary_table
from shortcut_audit.core.tables import read_table, write_table


def main(
    counterfactual_specs: list[CounterfactualSpec],
    seed: int,
    samples: Path,
    checks: Path,
    counterfactuals: Sequence[Path] = (),
) -> None:
    """`counterfactuals` has folders that end in <attribute>/<fold>."""
    table, rows = read_table(samples), list[Row]()
    cases = EvaluationSet.of(table, seed, [])
    for spec in counterfactual_specs:
        folds = [
            Fold.from_path(folder)
            for folder in counterfactuals
            if folder.parent.name == spec.attribute
        ]
        levels = list(counterfactual_levels(table, spec).categories)
        rows += CounterfactualValidator(cases, spec, levels, folds).checks()
    write_table(summary_table(rows, KEYS), checks)
