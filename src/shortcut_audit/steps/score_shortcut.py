"""Summarises the marker-injection benchmark."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from shortcut_audit.audits.injection import marked_label
from shortcut_audit.audits.shortcut import KEYS, shortcut_scores, validation_score
from shortcut_audit.core.bootstrap import Bootstrap
from shortcut_audit.core.predictions import read_probabilities
from shortcut_audit.core.summaries import summary_table
from shortcut_audit.core.tables import read_table, write_table
from shortcut_audit.data.samples import class_names, labelled


def main(
    runs: list[dict[str, Any]],
    marked_class: str | None,
    seed: int,
    samples: Path,
    predictions: Sequence[Path],
    summary: Path,
) -> None:
    table = read_table(samples)
    label = marked_label(class_names(table), marked_class)
    test, validation = labelled(table, "test"), labelled(table, "val")
    on_test, on_validation = (Bootstrap(part["group_id"], seed) for part in (test, validation))
    rows = []
    for keys, folder in zip(runs, predictions, strict=True):
        clean, marked = folder / "clean.csv", folder / f"marked-{keys['marker']}.csv"
        paired = read_probabilities(clean, test), read_probabilities(marked, test)
        scores = [
            *shortcut_scores(test, *paired, label, on_test),
            validation_score(validation, read_probabilities(clean, validation), on_validation),
        ]
        rows += [keys | score for score in scores]
    write_table(summary_table(rows, KEYS), summary)
