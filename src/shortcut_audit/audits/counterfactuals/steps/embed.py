"""One network turns the real images and all generated ones into features."""

from collections.abc import Sequence
from pathlib import Path
from typing import Literal

from shortcut_audit.core.files import write_array
from shortcut_audit.core.settings import Device
from shortcut_audit.core.tables import read_table
from shortcut_audit.data.config.graph import Intervention
from shortcut_audit.data.images.array import open_images
from shortcut_audit.generators.conditions import evaluation_conditions
from shortcut_audit.generators.learned import posterior_of
from shortcut_audit.generators.store import Store
from shortcut_audit.models.devices import resolve_device
from shortcut_audit.models.perceptual import embedder
from shortcut_audit.models.perceptual_config import Features
from shortcut_audit.models.prediction import outputs_of


def main(
    network: Features | Literal["inception", "minimality"],
    interventions: list[Intervention],
    split: str,
    device: Device,
    weights: Path,
    samples: Path,
    images: Path,
    originals: Path,
    stores: Sequence[Path],
    features: Path,
) -> None:
    array, place = open_images(images), resolve_device(device)
    if network == "minimality":
        embed = posterior_of(weights, place)
    else:
        embed = embedder(network, weights, array.shape, place)
    table, arrays = read_table(samples), (array, open_images(originals))
    for key, condition in evaluation_conditions(
        table, interventions, split, map(Store.from_path, stores), *arrays
    ):
        write_array(outputs_of(embed, place, condition), features / f"{key}.npy")
