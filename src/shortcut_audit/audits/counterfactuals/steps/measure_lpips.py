"""Measures the perceptual distance of each generated image from its original."""

from collections.abc import Sequence
from pathlib import Path

from shortcut_audit.core.files import write_array
from shortcut_audit.core.settings import Device
from shortcut_audit.data.conditions import Condition
from shortcut_audit.data.images.array import open_images
from shortcut_audit.generators.conditions import stored_condition
from shortcut_audit.generators.store import Store
from shortcut_audit.models.devices import resolve_device
from shortcut_audit.models.perceptual import lpips
from shortcut_audit.models.prediction import outputs_of


def main(
    device: Device, weights: Path, images: Path, stores: Sequence[Path], distances: Path
) -> None:
    array, place = open_images(images), resolve_device(device)
    distance = lpips(weights, place)
    for store in map(Store.from_path, stores):
        for name in store.names:
            generated = stored_condition(store, name, array, array)
            measured = outputs_of(distance, place, generated, Condition(array, generated.rows))
            write_array(measured, distances / f"{store.key(name)}.npy")
