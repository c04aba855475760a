"""Renders the phantom's true counterfactuals under an intervention."""

from pathlib import Path

from shortcut_audit.core.tables import read_table
from shortcut_audit.data.config.dataset import Phantom, Pixels
from shortcut_audit.data.config.graph import Intervention
from shortcut_audit.data.images.array import open_images
from shortcut_audit.generators.causal.model import CausalModel
from shortcut_audit.generators.store import TESTS
from shortcut_audit.generators.store_files import StoreWriter
from shortcut_audit.generators.truth import true_counterfactuals


def main(
    intervention: Intervention,
    split: str,
    phantom: Phantom,
    pixels: Pixels,
    seed: int,
    causal_model: Path,
    samples: Path,
    images: Path,
    store: Path,
) -> None:
    table, array, writer = read_table(samples), open_images(images), StoreWriter(store)
    factual, changed = CausalModel.load(causal_model).intervene(table, intervention, split, seed)
    for name, values in zip(TESTS, (changed, factual), strict=True):
        blocks = true_counterfactuals(table["path"], values, phantom, pixels)
        writer.write_images(name, blocks, len(factual), array)
    writer.describe(table, intervention.node, factual, changed, array)
