"""Finds places in an image that look like nothing in real images of the target.

Each patch is held against its nearest real one, as in PatchCore (Roth et al., CVPR 2022), but in
pixels, so that no network is needed.
"""

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.functional import unfold

from shortcut_audit.core.progress import progress
from shortcut_audit.data.conditions import Rows, to_float

SIDE, STRIDE = 8, 4
REFERENCE_IMAGES, REFERENCE_PATCHES = 1000, 20_000
# Patches with more contrast are scaled down, or the sharpest edge would always be the strangest.
FAINT_CONTRAST = 8 / 255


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
    """The `score` and centre `x, y` of each image's strangest patch.

    With `made`, that of each row's edited image. What its original has too is no artefact.
    """
    across, found = (images.shape[-1] - SIDE) // STRIDE + 1, []
    for number, row in progress(enumerate(rows), len(rows), "searching images"):
        original = _patches(images[row], reference.device)
        patches = original if made is None else _patches(made[number], reference.device)
        distances = torch.cat(
            [torch.cdist(part, reference).amin(dim=1) for part in patches.split(256)]
        )
        if made is not None:
            distances = distances.minimum((patches - original).norm(dim=1))
        down, right = divmod(int(distances.argmax()), across)
        score = distances.max().item() / patches.shape[1] ** 0.5
        found.append((score, right * STRIDE + SIDE // 2, down * STRIDE + SIDE // 2))
    return pd.DataFrame(found, rows, ["score", "x", "y"])


def _patches(image: NDArray[np.uint8], device: torch.device) -> Tensor:
    patches = unfold(to_float(image, device)[None], SIDE, stride=STRIDE)[0].T
    patches = patches - patches.mean(dim=1, keepdim=True)
    return patches / (patches.std(dim=1, keepdim=True) + FAINT_CONTRAST)
