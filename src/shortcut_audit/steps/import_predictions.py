"""Reads a table of a model's predictions for the test images."""

from pathlib import Path

from shortcut_audit.core.predictions import CLEAN, write_predictions
from shortcut_audit.core.tables import read_table, write_table
from shortcut_audit.data.samples import tested
from shortcut_audit.models.finished.known import known_rows, reproduced, require_varied
from shortcut_audit.models.finished.tables import listed_probabilities
from shortcut_audit.study.dataset import Source
from shortcut_audit.study.finished import Definition


def main(model: Definition, source: Source, samples: Path, predictions: Path, known: Path) -> None:
    table = read_table(samples)
    named = table.iloc[known_rows(model, table)]
    rows = table.loc[tested(table).index.union(named.index).unique()]
    probabilities = listed_probabilities(model, table, rows, source)
    # No scaling of ours can have saturated a table, and tiny scores may rank well.
    require_varied(model.name, probabilities, certain=1e-300)
    write_table(reproduced(model, named, probabilities[rows.index.get_indexer(named.index)]), known)
    write_predictions(rows, probabilities, predictions / f"{CLEAN}.csv")
