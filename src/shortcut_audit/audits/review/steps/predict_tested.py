"""Scores the test images as they are, and keeps some of their features for the probes."""

from pathlib import Path

from shortcut_audit.audits.review.encoding import PROBED_IMAGES
from shortcut_audit.core.files import write_array
from shortcut_audit.core.predictions import CLEAN, predictions_table, write_predictions
from shortcut_audit.core.settings import Device
from shortcut_audit.core.tables import read_table
from shortcut_audit.data.conditions import Condition
from shortcut_audit.data.images.array import open_images
from shortcut_audit.data.samples import balanced_examples, tested
from shortcut_audit.models.devices import resolve_device
from shortcut_audit.models.loading import load_classifier
from shortcut_audit.models.prediction import features_of, predict


def main(
    device: Device, checkpoint: Path, samples: Path, images: Path, predictions: Path, features: Path
) -> None:
    classifier = load_classifier(checkpoint).to(resolve_device(device))
    rows, array = tested(read_table(samples)), open_images(images)
    probabilities = predict(classifier, Condition(array, rows.index.to_numpy()))
    write_predictions(predictions_table(rows, probabilities), predictions / f"{CLEAN}.csv")
    probed = balanced_examples(rows, PROBED_IMAGES).index.to_numpy()
    write_array(features_of(classifier, Condition(array, probed)), features)
