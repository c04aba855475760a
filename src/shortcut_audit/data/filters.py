"""Filters on batches of images."""

import math

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.functional import adaptive_avg_pool2d, conv2d, pad

from shortcut_audit.data.conditions import LUMA

RGB_TO_YIQ = np.array([LUMA, (0.596, -0.274, -0.322), (0.211, -0.523, 0.312)])


def blurred(batch: Tensor, sigmas: NDArray[np.float64]) -> Tensor:
    """Applies a Gaussian blur, with a sigma in pixels for each image."""
    radius = math.ceil(3 * sigmas.max())
    gaussians = np.exp(-0.5 * (np.arange(-radius, radius + 1) / sigmas[:, None]) ** 2)
    kernels = batch.new_tensor(gaussians / gaussians.sum(axis=1, keepdims=True))[:, None, None]
    # With the images as channels, a grouped convolution gives each its own kernel.
    swapped = pad(batch.transpose(0, 1), [radius] * 4, mode="replicate")
    for kernel in (kernels, kernels.transpose(2, 3)):
        swapped = conv2d(swapped, kernel, groups=len(batch))
    return swapped.transpose(0, 1)


def pooled(maps: Tensor, side: int) -> Tensor:
    """Averages each map down to this side. MPS can do so only where one side divides the other."""
    if maps.device.type in ("cpu", "cuda") or not maps.shape[-1] % side:
        return adaptive_avg_pool2d(maps, side)
    return adaptive_avg_pool2d(maps.cpu(), side).to(maps.device)


def rotate_hue(batch: Tensor, turns: NDArray[np.float64]) -> Tensor:
    """Rotates each RGB image's colours by a share of the circle, and keeps its luminance."""
    angles = -2 * np.pi * turns  # From red towards green, as in HSV.
    rotations = [
        [[1, 0, 0], [0, c, -s], [0, s, c]] for c, s in np.c_[np.cos(angles), np.sin(angles)]
    ]
    mixes = batch.new_tensor(np.linalg.inv(RGB_TO_YIQ) @ np.array(rotations) @ RGB_TO_YIQ)
    return torch.einsum("noc,nchw->nohw", mixes, batch)
