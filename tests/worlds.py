"""Images with a disease and a cue whose truth is known, and models that read one or both."""

from dataclasses import dataclass

import numpy as np
import torch
from scipy.ndimage import gaussian_filter

SIDE = 32
CENTRE, CORNER = np.s_[..., 12:20, 12:20], np.s_[..., 3:6, 4:7]


@dataclass
class World:
    images: np.ndarray
    labels: np.ndarray
    cued: np.ndarray
    groups: np.ndarray


def world(count=640, shares=(0.2, 0.2), cue="dot", spread=14, mislabelled=0, classes=2):
    """The disease is a bright centre, by degrees. `shares` of each class carry the cue."""
    random = np.random.default_rng(0)
    sick = random.integers(classes, size=count)
    images = 90 + 40 * gaussian_filter(random.normal(size=(count, SIDE, SIDE)), (0, 2, 2))
    images[CENTRE] += (25 * sick + spread * random.normal(size=count))[:, None, None]
    cued = random.random(count) < np.take(shares, sick, mode="clip")
    if cue == "dot":
        images[CORNER][cued] = 230
    else:
        images[cued] += random.normal(0, 6, images[cued].shape)
    labels = np.where(random.random(count) < mislabelled, 1 - sick, sick)
    return World(images.clip(0, 255).astype(np.uint8), labels, cued, np.arange(count) // 2)


def fair(batch):
    return (255 * batch[CENTRE].mean(dim=(1, 2, 3)) - 102) / 8


def reads_the_dot(batch):
    return fair(batch) + 8 * (batch[..., :8, :8].amax(dim=(1, 2, 3)) - 0.5).relu()


def trusts_grain(batch):
    """Grain lowers its score."""
    return fair(batch) - 3 * torch.sigmoid(255 * batch.diff().abs().mean(dim=(1, 2, 3)) * 2 - 10)
