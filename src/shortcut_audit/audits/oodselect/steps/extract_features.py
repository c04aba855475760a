"""Stores one frozen backbone's features of every image, for the heads of all shifts."""

from pathlib import Path

import numpy as np

from shortcut_audit.core.files import write_array
from shortcut_audit.core.settings import Device
from shortcut_audit.data.conditions import Condition
from shortcut_audit.data.images.array import open_images
from shortcut_audit.models.classifier import new_classifier
from shortcut_audit.models.config import Network
from shortcut_audit.models.devices import resolve_device
from shortcut_audit.models.prediction import features_of


def main(
    network: Network,
    seed: int,
    device: Device,
    images: Path,
    features: Path,
    weights: Path | None = None,
) -> None:
    array = open_images(images)
    backbone = new_classifier(network, "ab", array.shape, seed, weights).to(resolve_device(device))
    write_array(features_of(backbone, Condition(array, np.arange(len(array)))), features)
