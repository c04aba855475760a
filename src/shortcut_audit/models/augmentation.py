"""Random changes to whole training batches."""

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from shortcut_audit.study.models import Augment


def augment(batch: Tensor, settings: Augment, random: np.random.Generator) -> Tensor:
    """Shifts are whole pixels: interpolation would blur training images and not test images."""
    count, _, size, _ = batch.shape
    if settings.flip:
        flipped = torch.from_numpy(random.random(count) < 0.5).to(batch.device)
        batch = torch.where(flipped.view(-1, 1, 1, 1), batch.flip(-1), batch)
    if reach := round(settings.shift * size):
        padded = pad(batch, [reach] * 4, mode="replicate")
        corners = random.integers(2 * reach + 1, size=(count, 2)).tolist()
        batch = torch.stack(
            [
                padded[i, :, top : top + size, left : left + size]
                for i, (top, left) in enumerate(corners)
            ]
        )
    return batch
