"""Chooses the images to explain, and stores them with their markers' masks."""

from pathlib import Path

import numpy as np

from shortcut_audit.audits.explanations.cases import choose_cases
from shortcut_audit.audits.explanations.config import Pairs
from shortcut_audit.audits.explanations.diffusion.originals import Originals
from shortcut_audit.core.files import write_array
from shortcut_audit.core.settings import Device
from shortcut_audit.core.tables import read_table, write_table
from shortcut_audit.data.conditions import to_uint8
from shortcut_audit.data.images.array import open_images
from shortcut_audit.edits.config import Marker
from shortcut_audit.models.devices import resolve_device


def main(
    pairs: list[Pairs],
    count: int,
    draws: int,
    split: str,
    marker: Marker | None,
    marked_class: str | None,
    device: Device,
    samples: Path,
    images: Path,
    cases: Path,
    originals: Path,
    marker_masks: Path,
) -> None:
    table, array, torch_device = read_table(samples), open_images(images), resolve_device(device)
    chosen = choose_cases(table, pairs, count, draws, split)
    real = Originals(table, chosen, array, marker, marked_class)
    shown = real.condition(chosen["row"].drop_duplicates(), array)
    write_array(to_uint8(shown.batch(np.arange(len(shown)), torch_device)), originals)
    write_array(real.stamp.masks(shown.rows, array.shape[-1]) if real.stamp else [], marker_masks)
    write_table(chosen.assign(nearest_real_l1=real.nearest_real(torch_device)), cases)
