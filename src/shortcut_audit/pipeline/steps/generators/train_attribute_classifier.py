"""Trains an attribute classifier, or a predictor for fine-tuning, on one node of real images."""

from pathlib import Path

from shortcut_audit.core.settings import Device
from shortcut_audit.core.tables import read_table, write_table
from shortcut_audit.data.config.graph import Node
from shortcut_audit.data.images.array import open_images
from shortcut_audit.data.variables import values_of, variables_of
from shortcut_audit.models.attribute_classifiers import train_attribute_classifier
from shortcut_audit.models.classifier import save_classifier
from shortcut_audit.models.config import ModelConfig
from shortcut_audit.models.devices import resolve_device


def main(
    name: str,
    node: Node,
    config: ModelConfig,
    seed: int,
    device: Device,
    samples: Path,
    images: Path,
    checkpoint: Path,
    history: Path,
    weights: Path | None = None,
) -> None:
    table, array, graph = read_table(samples), open_images(images), {name: node}
    variable, values = variables_of(table, graph)[name], values_of(table, graph)[name]
    classifier, epochs = train_attribute_classifier(
        table, array, variable, values, config, seed, resolve_device(device), weights
    )
    write_table(epochs, history)
    save_classifier(classifier, checkpoint)
