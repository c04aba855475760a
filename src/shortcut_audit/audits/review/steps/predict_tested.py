"""Shows the model each test image once, for its scores, the probes and discovery."""

from pathlib import Path

from shortcut_audit.audits.review.scoring import clean_predictions, read_tested
from shortcut_audit.core.files import write_array
from shortcut_audit.core.predictions import CLEAN, write_predictions
from shortcut_audit.core.settings import Device
from shortcut_audit.core.tables import read_table
from shortcut_audit.data.images.array import open_images
from shortcut_audit.models.devices import resolve_device
from shortcut_audit.models.loading import load_classifier


def main(
    device: Device, checkpoint: Path, samples: Path, images: Path, predictions: Path, reading: Path
) -> None:
    classifier = load_classifier(checkpoint).to(resolve_device(device))
    table = read_table(samples)
    read = read_tested(classifier, table, open_images(images))
    write_predictions(clean_predictions(classifier, table, read), predictions / f"{CLEAN}.csv")
    for name, array in read.arrays.items():
        write_array(array, reading / f"{name}.npy")
