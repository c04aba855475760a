"""Markers stamped on images."""

from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from shortcut_audit.data.conditions import Rows
from shortcut_audit.study.shortcut import Marker


def draw_marker(marker: Marker, image_size: int) -> tuple[Tensor, Tensor]:
    """The marker's pixels and its exact mask, each H x W.

    The corner marker is a white square in a black frame, so that it shows on any background.
    """
    side, margin = marker.side(image_size), round(0.02 * image_size)
    frame = max(1, side // 6)
    rows, columns = (
        slice(margin, margin + side),
        slice(image_size - margin - side, image_size - margin),
    )
    pixels = torch.zeros(image_size, image_size)
    mask = torch.zeros(image_size, image_size, dtype=torch.bool)
    mask[rows, columns] = True
    pixels[rows, columns][frame:-frame, frame:-frame] = 1
    return pixels, mask


@dataclass(frozen=True)
class Stamp:
    marker: Marker
    # One flag for each row of the image array; without it, every image is marked.
    marked: NDArray[np.bool_] | None = None

    def __call__(self, batch: Tensor, rows: Rows) -> Tensor:
        pixels, mask = draw_marker(self.marker, batch.shape[-1])
        if self.marked is not None:
            mask = mask & torch.from_numpy(self.marked[rows]).view(-1, 1, 1, 1)
        return torch.where(mask.to(batch.device), pixels.to(batch.device), batch)
