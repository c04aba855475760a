"""Stamps test images through the models' own pixel path, and checks that the markers show."""

from pathlib import Path

import numpy as np
import torch

from shortcut_audit.core.tables import read_table
from shortcut_audit.data.conditions import Condition, to_uint8
from shortcut_audit.data.images.array import open_images, write_images
from shortcut_audit.data.samples import examples_of, labelled
from shortcut_audit.edits.config import Marker
from shortcut_audit.edits.injection import require_visible
from shortcut_audit.edits.markers import marker_edits

CHECKED_IMAGES, SHOWN_IMAGES = 64, 8


def main(markers: list[Marker], samples: Path, images: Path, examples: Path) -> None:
    """The result is (1 + markers) x examples x C x H x W, with the unmarked images first."""
    table, array = read_table(samples), open_images(images)
    rows = examples_of(labelled(table, "test"), CHECKED_IMAGES).index.to_numpy()
    conditions = (Condition(array, rows, edit) for edit in marker_edits(markers, table).values())
    shown = np.stack(
        [to_uint8(c.batch(np.arange(len(rows)), torch.device("cpu"))) for c in conditions]
    )
    for marker, marked in zip(markers, shown[1:], strict=True):
        require_visible(marker.name, shown[0], marked)
    write_images(iter([shown[:, :SHOWN_IMAGES]]), shown[:, :SHOWN_IMAGES].shape, examples)
