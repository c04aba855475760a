"""One node's judge reads the real images and all generated ones."""

from collections.abc import Sequence
from pathlib import Path

from shortcut_audit.core.files import write_array
from shortcut_audit.core.predictions import write_predictions
from shortcut_audit.core.tables import read_table
from shortcut_audit.data.images.array import open_images
from shortcut_audit.data.variables import values_of, variables_of
from shortcut_audit.generators.judged import judged_conditions
from shortcut_audit.models.classifier import load_classifier
from shortcut_audit.models.devices import resolve_device
from shortcut_audit.models.prediction import features_of, predict
from shortcut_audit.study.base import Device
from shortcut_audit.study.graph import Intervention, Node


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
    judge, table = load_classifier(checkpoint).to(resolve_device(device)), read_table(samples)
    labels = variables_of(table, {name: node})[name].labels(values_of(table, {name: node})[name])
    arrays = open_images(images), open_images(originals)
    for key, condition in judged_conditions(table, interventions, split, stores, *arrays):
        rows = table.loc[condition.rows].assign(label=labels)
        write_predictions(rows, predict(judge, condition), predictions / f"{key}.csv")
        write_array(features_of(judge, condition), features / f"{key}.npy")
