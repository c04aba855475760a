"""Scores one model by subgroup, follows each attribute's evidence, and measures its sensitivity."""

from pathlib import Path

import numpy as np

from shortcut_audit.audits.review.decisions import Tested, tested_levels
from shortcut_audit.audits.review.redrawn import drawn_levels, trusted_pairs
from shortcut_audit.audits.review.scores import KEYS, Reviewed
from shortcut_audit.core.summaries import summary_table
from shortcut_audit.core.tables import read_table, write_table


def main(
    model: str,
    threshold: float | None,
    attributes: list[str] | None,
    markers: list[str],
    perturbations: list[str],
    count: int,
    seed: int,
    samples: Path,
    checks: Path,
    predictions: Path,
    summary: Path,
    features: Path | None = None,
    edits: Path | None = None,
) -> None:
    table, checked = read_table(samples), read_table(checks)
    tested = Tested.of(table, seed)
    review = Reviewed(tested, tested_levels(table, tested, attributes), threshold, predictions)
    rows = [
        *review.performance(),
        *review.encoding(np.load(features).astype(float) if features else None),
    ]
    for name in review.levels:
        drawn = list(drawn_levels(table, name).categories)
        rows += review.reliance(name, drawn, trusted_pairs(checked, name), edits)
    if edits:
        rows += review.sensitivity(edits, count, markers, perturbations)
    write_table(summary_table(({"model": model} | row for row in rows), KEYS), summary)
