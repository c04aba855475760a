"""Scores each counterfactual of a shift, and the target's held-out images, for artefacts."""

from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from shortcut_audit.core.settings import Device
from shortcut_audit.core.tables import read_table, write_table
from shortcut_audit.data.config.shifts import Shift
from shortcut_audit.data.domains import embedded
from shortcut_audit.data.images.array import open_images
from shortcut_audit.data.samples import in_target
from shortcut_audit.generators.artefacts import reference_patches, strangest_places
from shortcut_audit.generators.store import COUNTERFACTUAL, Store
from shortcut_audit.models.devices import resolve_device


def main(
    shift: Shift,
    seed: int,
    device: Device,
    samples: Path,
    images: Path,
    stores: Sequence[Path],
    artefacts: Path,
) -> None:
    table, array = read_table(samples), open_images(images)
    target = table[in_target(table, shift)]
    trained, held_out = target[target["split"] == "train"], target[target["split"] != "train"]
    reference = reference_patches(array, trained.index.to_numpy(), seed, resolve_device(device))
    generated = [
        strangest_places(array, store.rows(), reference, store.images(COUNTERFACTUAL)).assign(
            generator=store.generator
        )
        for store in map(Store.from_path, stores)
    ]
    places = pd.concat(
        [*generated, strangest_places(array, embedded(held_out).index.to_numpy(), reference)]
    )
    write_table(places.assign(sample_id=table["sample_id"], shift=shift.key), artefacts)
