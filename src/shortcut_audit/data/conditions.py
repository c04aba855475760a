"""A condition is a set of samples under one edit. All pixels reach all networks through it."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image
from torch import Tensor

Rows = NDArray[np.intp]
# An edit takes N x C x H x W images in [0, 1], and the rows that they have in the array.
Edit = Callable[[Tensor, Rows], Tensor]
PIXELS_PER_BATCH = 128 * 64 * 64
LUMA = (0.299, 0.587, 0.114)


def to_float(images: NDArray[np.uint8], device: torch.device) -> Tensor:
    return torch.from_numpy(np.array(images)).to(device).float().div_(255)


def to_uint8(batch: Tensor) -> NDArray[np.uint8]:
    return batch.mul(255).round_().clamp_(0, 255).to(torch.uint8).cpu().numpy()


def as_picture(image: NDArray[np.uint8]) -> Image.Image:
    return Image.fromarray(np.moveaxis(image, 0, -1).squeeze())


def to_grey(images: Tensor) -> Tensor:
    if images.shape[-3] == 1:
        return images
    return (images * images.new_tensor(LUMA).view(3, 1, 1)).sum(dim=-3, keepdim=True)


def runs_in(rows: Rows) -> list[Rows]:
    """An edit gets a volume as a batch of its slices, which all have the volume's row."""
    return np.split(rows, np.flatnonzero(np.diff(rows)) + 1)


def depths_of(rows: Rows) -> NDArray[np.float64]:
    """Says how deep each slice lies in its volume, from 0 to 1. A flat image has 0.5."""
    return np.concatenate([(np.arange(len(run)) + 0.5) / len(run) for run in runs_in(rows)])


@dataclass(frozen=True)
class Condition:
    images: NDArray[np.uint8]
    rows: Rows
    edit: Edit | None = None
    # This many blocks are read while the network is at work.
    blocks_ahead: ClassVar[int] = 12

    def __len__(self) -> int:
        return len(self.rows)

    def batch(self, positions: Rows, device: torch.device) -> Tensor:
        return self.shown(self.read(positions, device), positions, device)

    def read(self, positions: Rows, device: torch.device) -> Tensor:
        """Reads the pixels as bytes.

        They are pinned for a GPU, which then copies while it computes.
        """
        pixels = torch.from_numpy(np.array(self.images[self.rows[positions]]))
        return pixels.pin_memory() if device.type == "cuda" else pixels

    def shown(
        self,
        pixels: Tensor,
        positions: Rows,
        device: torch.device,
        augment: Callable[[Tensor], Tensor] | None = None,
    ) -> Tensor:
        """Moves the pixels from `read` to the device, and augments and edits them there."""
        batch = pixels.to(device, non_blocking=device.type == "cuda") / 255
        # Augmenting first keeps a marker whole, and in the place where it is tested.
        if augment:
            batch = augment(batch)
        return self.edit(batch, self.rows[positions]) if self.edit else batch

    def batch_size(self, pixels: int) -> int:
        """A batch's memory does not grow with the image size."""
        return max(4, pixels // self.images.shape[-1] ** 2)

    def capacity(self, pixels: int, block: Tensor) -> int:
        """Says how many images like those of this block may share a batch."""
        return self.batch_size(pixels)

    def in_order(self) -> Iterator[Rows]:
        """Yields all positions, in batches that suit a CPU."""
        size = self.batch_size(PIXELS_PER_BATCH)
        for start in range(0, len(self), size):
            yield np.arange(start, min(start + size, len(self)))
