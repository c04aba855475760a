"""Scores the validation and test images without a marker, and with each marker."""

from pathlib import Path

from shortcut_audit.core.predictions import predictions_table, write_predictions
from shortcut_audit.core.settings import Device
from shortcut_audit.core.tables import read_table
from shortcut_audit.data.conditions import Condition
from shortcut_audit.data.images.array import open_images
from shortcut_audit.edits.config import Marker
from shortcut_audit.edits.markers import marker_edits
from shortcut_audit.models.devices import resolve_device
from shortcut_audit.models.loading import load_classifier
from shortcut_audit.models.prediction import predict


def main(
    markers: list[Marker],
    device: Device,
    checkpoint: Path,
    samples: Path,
    images: Path,
    predictions: Path,
) -> None:
    classifier = load_classifier(checkpoint).to(resolve_device(device))
    table = read_table(samples)
    rows = table.query("split != 'train'")
    for name, edit in marker_edits(markers, table).items():
        condition = Condition(open_images(images), rows.index.to_numpy(), edit)
        write_predictions(
            predictions_table(rows, predict(classifier, condition)), predictions / f"{name}.csv"
        )
