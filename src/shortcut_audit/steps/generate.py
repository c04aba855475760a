"""Redraws a shift's source test images as if they came from the target."""

from functools import partial
from pathlib import Path

from shortcut_audit.core.tables import read_table
from shortcut_audit.data.images.array import open_images
from shortcut_audit.generators.interventions import intervene
from shortcut_audit.generators.learned import Learned
from shortcut_audit.generators.store import Store
from shortcut_audit.models.devices import resolve_device
from shortcut_audit.study.base import Device
from shortcut_audit.study.shifts import Shift


def main(
    shift: Shift,
    seed: int,
    device: Device,
    checkpoint: Path,
    samples: Path,
    images: Path,
    store: Path,
) -> None:
    array, learned = open_images(images), Learned.load(checkpoint)
    factual, changed = intervene(read_table(samples), shift, seed)
    redraw = partial(learned.counterfactuals, array, factual, device=resolve_device(device))
    Store(store).write(redraw, factual, changed, shift.attribute, array)
