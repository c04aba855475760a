"""Finds places in an image that look like nothing in real images of the target.

Each patch is held against its nearest real one, as in PatchCore (Roth et al., CVPR 2022), but in
pixels, so that no network is needed.
"""

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray
from scipy.ndimage import gaussian_filter
from torch import Tensor
from torch.nn.functional import unfold

from shortcut_audit.core.progress import progress
from shortcut_audit.data.conditions import Rows, to_float

SIDE, STRIDE = 8, 4
REFERENCE_IMAGES, REFERENCE_PATCHES = 1000, 20_000
# Patches with more contrast are scaled down, or the sharpest edge would always be the strangest.
FAINT_CONTRAST = 8 / 255
# Fine detail lies between two blurs, and is compared within a third. Sigmas at a side of 64 pixels.
FINE, COARSE, WINDOW = 0.7, 1.5, 3
# In squared grey levels. Without it, flat places would be compared by their noise.
FLAT = 0.5
COLUMNS = ["score", "x", "y", "texture", "structure"]


def reference_patches(
    images: NDArray[np.uint8], rows: Rows, seed: int, device: torch.device
) -> Tensor:
    random = np.random.default_rng(seed)
    rows = random.permutation(rows)[:REFERENCE_IMAGES]
    drawn = []
    for row in rows:
        own = _patches(images[row], device)
        drawn.append(own[random.permutation(len(own))[: REFERENCE_PATCHES // len(rows)]])
    return torch.cat(drawn)


def strangest_places(
    images: NDArray[np.uint8], rows: Rows, reference: Tensor, made: NDArray[np.uint8] | None = None
) -> pd.DataFrame:
    """The `score` and centre `x, y` of each image's strangest patch, and the mean: `texture`.

    With `made`, that of each row's edited image. What its original has too is no artefact.
    """
    across, found = (images.shape[-1] - SIDE) // STRIDE + 1, []
    for number, row in progress(enumerate(rows), len(rows), "searching images"):
        original = _patches(images[row], reference.device)
        patches = original if made is None else _patches(made[number], reference.device)
        distances = torch.cat(
            [torch.cdist(part, reference).amin(dim=1) for part in patches.split(256)]
        )
        scale, structure = patches.shape[1] ** 0.5, 1.0
        texture = distances.mean().item() / scale
        if made is not None:
            structure = _structure(images[row], made[number])
            distances = distances.minimum((patches - original).norm(dim=1))
        down, right = divmod(int(distances.argmax()), across)
        centre = right * STRIDE + SIDE // 2, down * STRIDE + SIDE // 2
        found.append((distances.max().item() / scale, *centre, texture, structure))
    return pd.DataFrame(found, rows, COLUMNS)


def _structure(image: NDArray[np.uint8], edited: NDArray[np.uint8]) -> float:
    """The median local correlation of their fine detail, which no change of tone lowers."""
    unit = max(1, image.shape[-1] / 64)
    one, other = (
        gaussian_filter(grey, FINE * unit) - gaussian_filter(grey, COARSE * unit)
        for grey in (image.mean(axis=0), edited.mean(axis=0))
    )
    both, first, second = (
        gaussian_filter(product, WINDOW * unit) for product in (one * other, one**2, other**2)
    )
    return float(np.median((both + FLAT) / (np.sqrt(first * second) + FLAT)))


def _patches(image: NDArray[np.uint8], device: torch.device) -> Tensor:
    patches = unfold(to_float(image, device)[None], SIDE, stride=STRIDE)[0].T
    patches = patches - patches.mean(dim=1, keepdim=True)
    return patches / (patches.std(dim=1, keepdim=True) + FAINT_CONTRAST)
