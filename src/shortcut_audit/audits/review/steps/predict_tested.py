"""Scores the test images as they are, and keeps some of their features for the probes."""

from pathlib import Path

from shortcut_audit.audits.review.inference import probed_features
from shortcut_audit.core.files import write_array
from shortcut_audit.core.predictions import CLEAN, predictions_table, write_predictions
from shortcut_audit.core.settings import Device
from shortcut_audit.core.tables import read_table
from shortcut_audit.data.conditions import Condition
from shortcut_audit.data.images.array import open_images
from shortcut_audit.data.samples import tested
from shortcut_audit.models.devices import resolve_device
from shortcut_audit.models.loading import load_classifier
from shortcut_audit.models.prediction import predict


def main(
    device: Device, checkpoint: Path, samples: Path, images: Path, predictions: Path, features: Path
) -> None:
    classifier = load_classifier(checkpoint).to(resolve_device(device))
    table, array = read_table(samples), open_images(images)
    rows = tested(table)
    probabilities = predict(classifier, Condition(array, rows.index.to_numpy()))
    write_predictions(predictions_table(rows, probabilities), predictions / f"{CLEAN}.csv")
    write_array(probed_features(classifier, table, array), features)
