"""Generates counterfactuals of held-out images, and cycles some of them there and back."""

from pathlib import Path

from shortcut_audit.core.settings import Device
from shortcut_audit.core.tables import read_table
from shortcut_audit.data.config.graph import Intervention
from shortcut_audit.data.images.array import open_images
from shortcut_audit.data.samples import examples_of
from shortcut_audit.generators.causal.model import CausalModel
from shortcut_audit.generators.config import InferenceSettings
from shortcut_audit.generators.learned import Generator
from shortcut_audit.generators.store import COUNTERFACTUAL, NULL_EDIT
from shortcut_audit.generators.store_files import StoreWriter
from shortcut_audit.models.devices import resolve_device


def main(
    intervention: Intervention,
    drawing: InferenceSettings,
    split: str,
    cycled: int,
    seed: int,
    device: Device,
    checkpoint: Path,
    causal_model: Path,
    samples: Path,
    images: Path,
    store: Path,
) -> None:
    table, array, writer = read_table(samples), open_images(images), StoreWriter(store)
    generator = Generator.load(checkpoint, drawing, resolve_device(device))
    factual, changed = CausalModel.load(causal_model).intervene(table, intervention, split, seed)
    # Only a stress test needs null edits of these very images.
    values_by_name = {COUNTERFACTUAL: changed} | (
        {NULL_EDIT: factual} if intervention.shift else {}
    )
    for name, values in values_by_name.items():
        blocks = generator.counterfactuals(array, factual, values)
        writer.write_images(name, blocks, len(factual), array)
    writer.describe(table, intervention.node, factual, changed, array)
    rows = examples_of(table.loc[factual.index], cycled).index.sort_values()
    writer.write_cycles(table, rows, *generator.cycles(array, factual.loc[rows], changed.loc[rows]))
