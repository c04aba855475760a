"""Searches one model for hidden shortcuts."""

from pathlib import Path

from shortcut_audit.audits.discovery.discovery import Discoverer
from shortcut_audit.audits.discovery.meter import Meter
from shortcut_audit.audits.repaired import threshold_of
from shortcut_audit.core.files import write_array
from shortcut_audit.core.limits import Limits, Requirements
from shortcut_audit.core.settings import Device
from shortcut_audit.core.storage import arrays_in
from shortcut_audit.core.tables import read_table, write_table
from shortcut_audit.data.images.array import open_images
from shortcut_audit.data.levels import levels_of
from shortcut_audit.data.samples import Thresholds, tasks_of
from shortcut_audit.data.splits import attribute_names
from shortcut_audit.models.classifier import new_classifier
from shortcut_audit.models.config import Network
from shortcut_audit.models.devices import resolve_device
from shortcut_audit.models.loading import load_classifier
from shortcut_audit.models.reading import Reading


def main(
    model: str,
    threshold: Thresholds,
    count: int,
    encoder: Network | None,
    categorical: list[str],
    limits: Limits,
    requirements: Requirements,
    seed: int,
    device: Device,
    checkpoint: Path,
    samples: Path,
    images: Path,
    reading: Path,
    candidates: Path,
    members: Path,
    summary: Path,
    examples: Path,
    groups: Path,
    weights: Path | None = None,
    recipe: Path | None = None,
) -> None:
    table, array, place = read_table(samples), open_images(images), resolve_device(device)
    network = None
    if encoder:
        side = encoder.size_in(array.shape[-1])
        network = new_classifier(encoder, "ab", (array.shape[1], side, side), 0, weights).to(place)
    meter = Meter(load_classifier(checkpoint).to(place), network)
    is_test = (table["split"] == "test").to_numpy()
    levels = {
        name: levels_of(table[name], table["group_id"], name in categorical)[is_test]
        for name in attribute_names(table)
    }
    given = (
        table[is_test],
        array,
        tasks_of(table, threshold_of(threshold, recipe)),
        levels,
        requirements,
        limits,
    )
    scored = Reading.of(arrays_in(reading))
    found, listed = Discoverer(model, meter, *given, count, seed).discover(scored)
    write_table(found.candidates, candidates)
    write_table(listed, members)
    write_table(found.summary, summary)
    write_table(found.groups[["group_id"]], groups)
    examples.mkdir(parents=True, exist_ok=True)
    for name, pictures in found.examples.items():
        write_array(pictures, examples / f"{name}.npy")
