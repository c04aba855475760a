"""Passes held-out images through a generator again and again, with no intervention."""

from pathlib import Path

from shortcut_audit.core.settings import Device
from shortcut_audit.core.tables import read_table
from shortcut_audit.data.config.graph import Graph
from shortcut_audit.data.images.array import open_images
from shortcut_audit.data.samples import examples_of
from shortcut_audit.data.variables import values_of
from shortcut_audit.generators.config import InferenceSettings
from shortcut_audit.generators.learned import Generator
from shortcut_audit.generators.store_files import StoreWriter
from shortcut_audit.models.devices import resolve_device


def main(
    graph: Graph,
    drawing: InferenceSettings,
    split: str,
    cycled: int,
    device: Device,
    checkpoint: Path,
    samples: Path,
    images: Path,
    store: Path,
) -> None:
    table = read_table(samples)
    generator = Generator.load(checkpoint, drawing, resolve_device(device))
    rows = examples_of(table[table["split"] == split], cycled).sort_index()
    cycles = generator.cycles(open_images(images), values_of(rows, graph))
    StoreWriter(store).write_cycles(table, rows.index, *cycles)
