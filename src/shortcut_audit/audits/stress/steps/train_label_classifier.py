"""Trains the network that checks whether a shift's counterfactuals kept their label."""

from pathlib import Path

from shortcut_audit.core.settings import Device
from shortcut_audit.core.tables import read_table, write_table
from shortcut_audit.data.config.shifts import Shift
from shortcut_audit.data.images.array import open_images
from shortcut_audit.models.attribute_classifiers import train_label_classifier
from shortcut_audit.models.classifier import save_classifier
from shortcut_audit.models.config import ModelConfig
from shortcut_audit.models.devices import resolve_device


def main(
    shift: Shift,
    config: ModelConfig,
    seed: int,
    device: Device,
    samples: Path,
    images: Path,
    checkpoint: Path,
    history: Path,
    weights: Path | None = None,
) -> None:
    table, array = read_table(samples), open_images(images)
    classifier, epochs = train_label_classifier(
        table, array, shift, config, seed, resolve_device(device), weights
    )
    write_table(epochs, history)
    save_classifier(classifier, checkpoint)
