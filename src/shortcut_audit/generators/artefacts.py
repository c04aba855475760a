"""Finds places in an image that look like nothing in real images of the target.

Each patch is compared with its nearest real one, as in PatchCore (Roth et al., CVPR 2022), but in
pixels, so that no network is needed.
"""

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray
from scipy.ndimage import gaussian_filter
from torch import Tensor
from torch.nn.functional import unfold

from shortcut_audit.core.workspace import progress
from shortcut_audit.data.conditions import Rows, to_float

# Patches have this side in pixels, and overlap by half.
SIDE = 8
STRIDE = 4
# On a CPU, this many real patches stay in the cache.
BLOCK = 1000
# The time of the search grows with the number of real patches, so they are sampled.
PATCH_SOURCE_IMAGES = 1000
REFERENCE_PATCHES = 20_000
# Patches with more contrast are scaled down, or the sharpest edge would always be the strangest.
FAINT_CONTRAST = 8 / 255
# Fine detail is the difference of two blurs, and is compared within the window of a third.
# These are the blurs' sigmas for an image side of 64 pixels.
FINE = 0.7
COARSE = 1.5
WINDOW = 3
# This floor, in squared grey levels, keeps flat places from being compared by their noise.
FLAT = 0.5
COLUMNS = ["score", "x", "y", "texture", "structure"]


def reference_patches(
    images: NDArray[np.uint8], rows: Rows, seed: int, device: torch.device
) -> Tensor:
    random = np.random.default_rng(seed)
    rows = random.permutation(rows)[:PATCH_SOURCE_IMAGES]
    sampled = []
    for row in rows:
        patches = _patches(images[row], device)
        sampled.append(patches[random.permutation(len(patches))[: REFERENCE_PATCHES // len(rows)]])
    return torch.cat(sampled)


def anomaly_scores(
    images: NDArray[np.uint8],
    rows: Rows,
    reference: Tensor,
    edited: NDArray[np.uint8] | None = None,
) -> pd.DataFrame:
    """Finds the `score` and centre `x, y` of each image's most anomalous patch.

    `texture` is the mean over all patches. If `edited` is given, each row's edited image is scored
    instead, and what the original also shows does not count as an artefact.
    """
    across, places = (images.shape[-1] - SIDE) // STRIDE + 1, []
    for number, row in progress(enumerate(rows), len(rows), "searching images"):
        original = _patches(images[row], reference.device)
        patches = original if edited is None else _patches(edited[number], reference.device)
        distances = _nearest(patches, reference)
        scale, structure = patches.shape[1] ** 0.5, 1.0
        texture = distances.mean().item() / scale
        if edited is not None:
            structure = _structure(images[row], edited[number])
            distances = distances.minimum((patches - original).norm(dim=1))
        down, right = divmod(int(distances.argmax()), across)
        centre = right * STRIDE + SIDE // 2, down * STRIDE + SIDE // 2
        places.append((distances.max().item() / scale, *centre, texture, structure))
    return pd.DataFrame(places, rows, COLUMNS)


def _nearest(patches: Tensor, reference: Tensor) -> Tensor:
    """Returns each patch's distance to the nearest real one."""
    blocks = reference.split(BLOCK if reference.is_cpu else len(reference))
    squares = [
        torch.addmm(block.square().sum(dim=1), patches, block.T, alpha=-2).amin(dim=1)
        for block in blocks
    ]
    return (torch.stack(squares).amin(dim=0) + patches.square().sum(dim=1)).clamp(min=0).sqrt()


def _structure(image: NDArray[np.uint8], edited: NDArray[np.uint8]) -> float:
    """Returns the median local correlation of fine detail, which no change of tone lowers."""
    unit = max(1, image.shape[-1] / 64)
    detail, edited_detail = (
        gaussian_filter(grey, FINE * unit) - gaussian_filter(grey, COARSE * unit)
        for grey in (image.mean(axis=0), edited.mean(axis=0))
    )
    covariance, variance, edited_variance = (
        gaussian_filter(product, WINDOW * unit)
        for product in (detail * edited_detail, detail**2, edited_detail**2)
    )
    return float(np.median((covariance + FLAT) / (np.sqrt(variance * edited_variance) + FLAT)))


def _patches(image: NDArray[np.uint8], device: torch.device) -> Tensor:
    patches = unfold(to_float(image, device)[None], SIDE, stride=STRIDE)[0].T
    patches = patches - patches.mean(dim=1, keepdim=True)
    return patches / (patches.std(dim=1, keepdim=True) + FAINT_CONTRAST)
