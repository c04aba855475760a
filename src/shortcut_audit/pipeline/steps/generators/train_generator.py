"""Trains an image generator on all domains."""

from pathlib import Path

from shortcut_audit.core.settings import Device
from shortcut_audit.core.tables import read_table
from shortcut_audit.data.config.graph import Graph
from shortcut_audit.data.images.array import open_images
from shortcut_audit.generators.config import Learned
from shortcut_audit.generators.learned import train_generator
from shortcut_audit.models.devices import resolve_device


def main(
    generator: Learned,
    graph: Graph,
    seed: int,
    device: Device,
    samples: Path,
    images: Path,
    checkpoint: Path,
) -> None:
    table, array = read_table(samples), open_images(images)
    train_generator(table, array, graph, generator, seed, resolve_device(device)).save(checkpoint)
