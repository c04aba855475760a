"""A pretrained network embeds the explanations, or LPIPS measures them."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Literal

from shortcut_audit.audits.explanations.cases import ORIGINALS, REFERENCE, reference_rows
from shortcut_audit.audits.explanations.diffusion.originals import Originals
from shortcut_audit.audits.explanations.measures import draw_pairs, for_each_draw
from shortcut_audit.core.files import write_array
from shortcut_audit.core.settings import Device
from shortcut_audit.core.tables import read_table
from shortcut_audit.data.images.array import open_images
from shortcut_audit.edits.config import Marker
from shortcut_audit.models.devices import resolve_device
from shortcut_audit.models.perceptual import embedder, lpips
from shortcut_audit.models.perceptual_config import Features
from shortcut_audit.models.prediction import outputs_of


def main(
    network: Features | Literal["inception", "lpips"],
    marker: Marker | None,
    marked_class: str | None,
    device: Device,
    weights: Path,
    samples: Path,
    cases: Path,
    images: Path,
    network_images: Path,
    generated: Sequence[Path],
    features: Path,
) -> None:
    real = Originals(
        read_table(samples), read_table(cases), open_images(images), marker, marked_class
    )
    torch_device = resolve_device(device)
    view = real.view(array := open_images(network_images))
    conditions = {path.stem: view.of(open_images(path)) for path in generated}
    if network == "lpips":
        distance, pairs = lpips(weights, torch_device), draw_pairs(real.cases)
        for name, explained in conditions.items():
            between_draws = [
                outputs_of(
                    distance, torch_device, *(replace(explained, rows=rows) for rows in pair)
                ).numpy()
                for pair in pairs
            ]
            change = outputs_of(distance, torch_device, explained, view.resized).numpy()
            write_array(
                [change, for_each_draw(real.cases, between_draws)], features / f"{name}.npy"
            )
        return
    embed = embedder(network, weights, array.shape, torch_device)
    reference = real.condition(reference_rows(real.samples, real.cases).index, array)
    for name, condition in (conditions | {ORIGINALS: view.resized, REFERENCE: reference}).items():
        write_array(outputs_of(embed, torch_device, condition), features / f"{name}.npy")
