"""Reads a table of a model's predictions for the test images."""

from pathlib import Path

from shortcut_audit.core.predictions import CLEAN, write_predictions
from shortcut_audit.core.tables import read_table, write_table
from shortcut_audit.data.samples import tested
from shortcut_audit.models.finished.tables import verified_table
from shortcut_audit.study.dataset import Source
from shortcut_audit.study.finished import Definition


def main(model: Definition, source: Source, samples: Path, predictions: Path, known: Path) -> None:
    table = read_table(samples)
    rows, probabilities, compared = verified_table(model, table, tested(table), source)
    write_table(compared, known)
    write_predictions(rows, probabilities, predictions / f"{CLEAN}.csv")
