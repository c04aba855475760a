"""Runs one node's attribute classifier on the real images and all generated ones."""

from collections.abc import Sequence
from pathlib import Path

from shortcut_audit.core.files import write_array
from shortcut_audit.core.predictions import predictions_table, write_predictions
from shortcut_audit.core.settings import Device
from shortcut_audit.core.tables import read_table
from shortcut_audit.data.config.graph import Intervention, Node
from shortcut_audit.data.images.array import open_images
from shortcut_audit.data.variables import values_of, variables_of
from shortcut_audit.generators.conditions import evaluation_conditions
from shortcut_audit.generators.store import Store
from shortcut_audit.models.devices import resolve_device
from shortcut_audit.models.loading import load_classifier
from shortcut_audit.models.prediction import features_of, predict


def main(
    name: str,
    node: Node,
    interventions: list[Intervention],
    split: str,
    device: Device,
    checkpoint: Path,
    samples: Path,
    images: Path,
    originals: Path,
    stores: Sequence[Path],
    predictions: Path,
    features: Path,
) -> None:
    classifier, table = load_classifier(checkpoint).to(resolve_device(device)), read_table(samples)
    labels = variables_of(table, {name: node})[name].labels(values_of(table, {name: node})[name])
    arrays = open_images(images), open_images(originals)
    for key, condition in evaluation_conditions(
        table, interventions, split, map(Store.from_path, stores), *arrays
    ):
        rows = table.loc[condition.rows].assign(label=labels)
        write_predictions(
            predictions_table(rows, predict(classifier, condition)), predictions / f"{key}.csv"
        )
        write_array(features_of(classifier, condition), features / f"{key}.npy")
