"""Augments whole training batches, with a separate random draw for each image."""

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import affine_grid, grid_sample, pad

from shortcut_audit.data.conditions import to_grey
from shortcut_audit.data.filters import blurred, rotate_hue
from shortcut_audit.models.config import Augment

# These are the ranges of torchvision's GaussianBlur and RandomErasing.
MIN_BLUR_SIGMA = 0.1
ERASED_AREA = (0.02, 0.33)
ERASED_ASPECT = 3.3


def augment(batch: Tensor, settings: Augment, random: np.random.Generator) -> Tensor:
    if settings.flip:
        flipped = torch.from_numpy(random.random(len(batch)) < 0.5).to(batch.device)
        batch = torch.where(flipped.view(-1, 1, 1, 1), batch.flip(-1), batch)
    if max_shift := round(settings.shift * batch.shape[-1]):
        batch = _shifted(batch, max_shift, random)
    if settings.rotate or settings.scale or settings.crop < 1:
        batch = _warped(batch, settings, random)
    batch = _recoloured(batch, settings, random)
    if settings.blur:
        sigmas = random.uniform(min(MIN_BLUR_SIGMA, settings.blur), settings.blur, len(batch))
        batch = blurred(batch, sigmas)
    if settings.noise:
        levels = random.uniform(0, settings.noise, (len(batch), 1, 1, 1)).astype(np.float32)
        noise = torch.from_numpy(levels * random.standard_normal(batch.shape, dtype=np.float32))
        batch = (batch + noise.to(batch.device)).clamp(0, 1)
    return _erased(batch, settings.erase, random) if settings.erase else batch


def _shifted(batch: Tensor, max_shift: int, rng: np.random.Generator) -> Tensor:
    """Shifts by whole pixels: interpolation would blur training images and not test images."""
    padded, size = pad(batch, [max_shift] * 4, mode="replicate"), batch.shape[-1]
    corners = rng.integers(2 * max_shift + 1, size=(len(batch), 2)).tolist()
    crops = (padded[i, :, y : y + size, x : x + size] for i, (y, x) in enumerate(corners))
    return torch.stack(list(crops))


def _warped(batch: Tensor, settings: Augment, rng: np.random.Generator) -> Tensor:
    turn, zoom, across, down = rng.uniform(-1, 1, (4, len(batch)))
    side = np.sqrt(rng.uniform(settings.crop, 1, len(batch)))
    angle, span = np.radians(settings.rotate * turn), side / (1 + settings.scale * zoom)
    cos, sin = span * np.cos(angle), span * np.sin(angle)
    # A crop reaches at most the centres of the outer pixels.
    room = (1 - side) * (1 - 1 / batch.shape[-1])
    matrices = np.array([[cos, -sin, room * across], [sin, cos, room * down]])
    grid = affine_grid(batch.new_tensor(matrices).movedim(-1, 0), list(batch.shape), False)
    return grid_sample(batch, grid, align_corners=False)


def _recoloured(batch: Tensor, settings: Augment, rng: np.random.Generator) -> Tensor:
    def blended(other: Tensor | float, strength: float) -> Tensor:
        factors = batch.new_tensor(rng.uniform(1 - strength, 1 + strength, (len(batch), 1, 1, 1)))
        return (other + factors * (batch - other)).clamp(0, 1)

    if settings.peak:
        peaks = batch.new_tensor(rng.uniform(settings.peak, 1, (len(batch), 1, 1, 1)))
        batch = batch * peaks / batch.amax(dim=(1, 2, 3), keepdim=True).clamp(min=1 / 255)
    if settings.brightness:
        batch = blended(0, settings.brightness)
    if settings.contrast:
        batch = blended(to_grey(batch).mean(dim=(1, 2, 3), keepdim=True), settings.contrast)
    if settings.saturation:
        batch = blended(to_grey(batch), settings.saturation)
    if settings.hue and batch.shape[1] == 3:
        turns = rng.uniform(-settings.hue, settings.hue, len(batch))
        batch = rotate_hue(batch, turns).clamp(0, 1)
    return batch


def _erased(batch: Tensor, probability: float, rng: np.random.Generator) -> Tensor:
    batch, size = batch.clone(), batch.shape[-1]
    for position in np.flatnonzero(rng.random(len(batch)) < probability).tolist():
        area, aspect = rng.uniform(*ERASED_AREA), ERASED_ASPECT ** rng.uniform(-1, 1)
        height, width = (min(size, round(size * (area * a) ** 0.5)) for a in (aspect, 1 / aspect))
        top, left = rng.integers([size - height + 1, size - width + 1])
        batch[position, :, top : top + height, left : left + width] = 0
    return batch
