"""Stamps a few test images through the models' own pixel path, for the report to show."""

from pathlib import Path

import numpy as np
import torch

from shortcut_audit.core.tables import read_table
from shortcut_audit.data.conditions import Condition, to_uint8
from shortcut_audit.data.images.array import open_images, write_images
from shortcut_audit.data.samples import examples_of, labelled
from shortcut_audit.edits.markers import Stamp
from shortcut_audit.study.shortcut import Marker


def main(markers: list[Marker], samples: Path, images: Path, examples: Path) -> None:
    """The result is (1 + markers) x examples x C x H x W, with the unmarked images first."""
    rows = examples_of(labelled(read_table(samples), "test")).index.to_numpy()
    conditions = [Condition(open_images(images), rows, e) for e in (None, *map(Stamp, markers))]
    batches = [c.batch(np.arange(len(rows)), torch.device("cpu")) for c in conditions]
    shown = to_uint8(torch.stack(batches))
    write_images(iter([shown]), shown.shape, examples)
