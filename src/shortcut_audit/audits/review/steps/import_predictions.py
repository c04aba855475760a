"""Reads a table of a model's predictions for the test images."""

from pathlib import Path

from shortcut_audit.core.predictions import CLEAN, predictions_table, write_predictions
from shortcut_audit.core.tables import read_table, write_table
from shortcut_audit.data.config.dataset import Source
from shortcut_audit.data.samples import tested
from shortcut_audit.models.external.config import Definition
from shortcut_audit.models.external.tables import verified_table


def main(model: Definition, source: Source, samples: Path, predictions: Path, known: Path) -> None:
    table = read_table(samples)
    rows, probabilities, compared = verified_table(model, table, tested(table), source)
    write_table(compared, known)
    write_predictions(predictions_table(rows, probabilities), predictions / f"{CLEAN}.csv")
