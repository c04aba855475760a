"""Trains a classifier on a shift's source, or without a shift on all domains."""

from pathlib import Path

from shortcut_audit.core.tables import read_table, write_table
from shortcut_audit.data.domains import source_rows
from shortcut_audit.data.images.array import open_images
from shortcut_audit.data.samples import class_names
from shortcut_audit.models.classifier import new_classifier, save_classifier
from shortcut_audit.models.devices import resolve_device
from shortcut_audit.models.examples import Examples
from shortcut_audit.models.training import train
from shortcut_audit.study.base import Device
from shortcut_audit.study.models import Recipe
from shortcut_audit.study.shifts import Shift


def main(
    shift: Shift | None,
    recipe: Recipe,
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
    classifier = new_classifier(recipe, classes, array.shape, seed, weights)
    classifier.to(resolve_device(device))
    examples, validation = (Examples.of(rows, split, array) for split in ("train", "val"))
    write_table(train(classifier, examples, validation, recipe.training, seed), history)
    save_classifier(classifier, checkpoint)
