"""Trains the network that checks whether a shift's counterfactuals kept their label."""

from pathlib import Path

from shortcut_audit.core.tables import read_table, write_table
from shortcut_audit.data.images.array import open_images
from shortcut_audit.models.classifier import save_classifier
from shortcut_audit.models.devices import resolve_device
from shortcut_audit.models.readers import train_label_judge
from shortcut_audit.study.base import Device
from shortcut_audit.study.models import Recipe
from shortcut_audit.study.shifts import Shift


def main(
    shift: Shift,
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
    judge, epochs = train_label_judge(
        table, array, shift, recipe, seed, resolve_device(device), weights
    )
    write_table(epochs, history)
    save_classifier(judge, checkpoint)
