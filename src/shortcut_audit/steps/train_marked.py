"""Trains a classifier on all domains, with a marker on the injected images."""

from pathlib import Path

from shortcut_audit.core.tables import read_table, write_table
from shortcut_audit.data.images.array import open_images
from shortcut_audit.data.samples import class_names
from shortcut_audit.edits.markers import Stamp
from shortcut_audit.models.classifier import new_classifier, save_classifier
from shortcut_audit.models.devices import resolve_device
from shortcut_audit.models.training import Examples, train
from shortcut_audit.study.base import Device
from shortcut_audit.study.models import Recipe
from shortcut_audit.study.shortcut import Marker


def main(
    recipe: Recipe,
    marker: Marker | None,
    seed: int,
    device: Device,
    samples: Path,
    images: Path,
    checkpoint: Path,
    history: Path,
    injection: Path | None = None,
    weights: Path | None = None,
) -> None:
    table, array = read_table(samples), open_images(images)
    stamp = None
    if marker and injection:
        stamp = Stamp(marker, read_table(injection)["marked"].to_numpy())
    classifier = new_classifier(recipe, class_names(table), array.shape, seed, weights)
    classifier.to(resolve_device(device))
    examples, validation = (Examples.of(table, split, array, stamp) for split in ("train", "val"))
    write_table(train(classifier, examples, validation, recipe.training, seed), history)
    save_classifier(classifier, checkpoint)
