"""Trains a classifier on a shift's source, or without a shift on all domains."""

from pathlib import Path

from shortcut_audit.core.settings import Device
from shortcut_audit.core.tables import read_table, write_table
from shortcut_audit.data.config.shifts import Shift
from shortcut_audit.data.domains import source_rows
from shortcut_audit.data.images.array import open_images
from shortcut_audit.data.samples import class_names
from shortcut_audit.models.classifier import new_classifier, save_classifier
from shortcut_audit.models.config import ModelConfig
from shortcut_audit.models.devices import resolve_device
from shortcut_audit.models.training import Examples, train


def main(
    shift: Shift | None,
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
    classes, rows = class_names(table), source_rows(table, shift) if shift else table
    classifier = new_classifier(config, classes, array.shape, seed, weights)
    classifier.to(resolve_device(device))
    examples, validation = (Examples.of(rows, split, array) for split in ("train", "val"))
    write_table(train(classifier, examples, validation, config.training, seed), history)
    save_classifier(classifier, checkpoint)
