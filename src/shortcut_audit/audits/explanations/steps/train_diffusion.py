"""Trains the unconditional diffusion model. With a marker, it sees one on half of the images."""

from pathlib import Path

import numpy as np

from shortcut_audit.core.settings import Device
from shortcut_audit.core.tables import read_table
from shortcut_audit.data.images.array import open_images
from shortcut_audit.edits.config import Marker
from shortcut_audit.edits.markers import Stamp
from shortcut_audit.generators.config import Flow
from shortcut_audit.generators.learned import train_generator
from shortcut_audit.models.devices import resolve_device


def main(
    generator: Flow,
    marker: Marker | None,
    seed: int,
    device: Device,
    samples: Path,
    images: Path,
    checkpoint: Path,
) -> None:
    table, array, torch_device = read_table(samples), open_images(images), resolve_device(device)
    # Images are marked at random. Marking by class would teach the diffusion model to tie the
    # marker to the disease.
    marked = np.random.default_rng(seed).random(len(table)) < 0.5
    stamp = Stamp(marker, table, marked) if marker else None
    train_generator(table, array, {}, generator, seed, torch_device, stamp).save(checkpoint)
