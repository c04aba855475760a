"""Adds a factor to images that lack it, by what the images that have it have in common."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.functional import interpolate

from shortcut_audit.audits.discovery.statistics import DARKEST, smoothed
from shortcut_audit.core.metrics import Floats
from shortcut_audit.data.conditions import Condition, Rows, to_float
from shortcut_audit.data.filters import pooled

# The cells along a side for shading, and for what a patch leaves of the image that it lands on.
SHADING_CELLS, BACKGROUND_CELLS = 6, 8
# A patch's radius, as a share of the side.
PATCH_RADIUS = 0.22


@dataclass(frozen=True)
class Look:
    """The mean appearance of some images: tone, shading and fine texture."""

    # The logarithm of the brightness in a few cells, and its spread, for each channel.
    shading: Tensor
    contrast: Tensor
    # For the two finest bands, the energy in the flat parts and at the edges.
    energies: Tensor

    @classmethod
    def of(cls, condition: Condition, device: torch.device) -> "Look":
        parts = [_look(condition.batch(block, device)) for block in condition.in_order()]
        shading, contrast, energies = (torch.cat(p).mean(dim=0) for p in zip(*parts, strict=True))
        return cls(shading, contrast.exp(), energies.exp())

    def to(self, device: torch.device) -> "Look":
        return Look(*(part.to(device) for part in vars(self).values()))


@dataclass(frozen=True)
class Restyle:
    """Takes images from one look to another."""

    source: Look
    target: Look

    def __call__(self, batch: Tensor, rows: Rows) -> Tensor:
        source, target = (look.to(batch.device) for look in (self.source, self.target))
        size = batch.shape[-2:]
        gamma = (target.contrast / source.contrast)[:, None, None]
        shading = (target.shading - gamma * source.shading)[None]
        shading = interpolate(shading, size, mode="bicubic")
        toned = (gamma * (batch + DARKEST).log() + shading).exp() - DARKEST
        # Sharpening scales a band's energy everywhere. Noise adds the same amount everywhere.
        (flat, edge), (new_flat, new_edge) = source.energies, target.energies
        gains = ((new_edge - new_flat) / (edge - flat).clamp(min=1e-9)).clamp(0.1, 10)
        added = (new_flat - gains * flat).clamp(min=0)
        noise = torch.stack([_noise(row, size) for row in rows]).to(batch)
        grey = (_bands(images.mean(1, True)) for images in (batch, toned, noise))
        layers = zip(*grey, gains, added, strict=True)
        for band, toned_band, noise_band, gain, energy in layers:
            grain = noise_band / noise_band.std(dim=(2, 3), keepdim=True)
            toned += gain.sqrt() * band - toned_band + energy.sqrt() * grain
        return toned.clamp(0, 1)


@dataclass(frozen=True)
class Paste:
    """Replaces the detail around a place by a donor's. The image keeps its own tone there."""

    images: NDArray[np.uint8]
    # For each recipient: its donor's row in the array, and the place as shares of the side.
    donors: Rows
    places: Floats

    def __call__(self, batch: Tensor, rows: Rows) -> Tensor:
        donors, side = to_float(self.images[self.donors[rows]], batch.device), batch.shape[-1]
        across = (torch.arange(side, device=batch.device) + 0.5) / side
        down, right = (
            across - torch.tensor(self.places[rows, axis]).to(batch)[:, None] for axis in (0, 1)
        )
        distances = (down[:, :, None] ** 2 + right[:, None] ** 2).sqrt()[:, None]
        window = (3 * (1 - distances / PATCH_RADIUS) + 0.5).clamp(0, 1)
        difference = donors - batch
        background = pooled(difference, BACKGROUND_CELLS)
        background = interpolate(background, side, mode="bicubic")
        return (batch + window * (difference - background)).clamp(0, 1)


def _look(batch: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    logs = (batch + DARKEST).log()
    # The mean layout is taken out, so that shading does not count as contrast.
    shading = pooled(logs, SHADING_CELLS)
    rest = logs - interpolate(shading, logs.shape[-2:], mode="bicubic")
    contrast = (pooled(rest, 16).std(dim=(2, 3)) + 1e-3).log()
    local = [pooled(band**2, 8).flatten(1) for band in _bands(batch.mean(1, True))]
    ordered = torch.stack(local, dim=2).sort(dim=1).values
    return shading, contrast, (ordered[:, [16, 56]] + 1e-7).log()


def _bands(images: Tensor) -> Iterator[Tensor]:
    soft = smoothed(images)
    yield images - soft
    yield soft - smoothed(smoothed(soft))


def _noise(row: int, size: torch.Size) -> Tensor:
    return torch.randn(1, *size, generator=torch.Generator().manual_seed(int(row)))
