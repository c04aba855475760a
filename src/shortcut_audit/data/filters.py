"""Filters on batches of images."""

import math

import numpy as np
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.functional import conv2d, pad


def blurred(batch: Tensor, sigmas: NDArray[np.float64]) -> Tensor:
    """Gaussian, with a sigma in pixels for each image."""
    reach = math.ceil(3 * sigmas.max())
    bells = np.exp(-0.5 * (np.arange(-reach, reach + 1) / sigmas[:, None]) ** 2)
    kernels = batch.new_tensor(bells / bells.sum(axis=1, keepdims=True))[:, None, None]
    # With the images as channels, a grouped convolution gives each its own kernel.
    swapped = pad(batch.transpose(0, 1), [reach] * 4, mode="replicate")
    for kernel in (kernels, kernels.transpose(2, 3)):
        swapped = conv2d(swapped, kernel, groups=len(batch))
    return swapped.transpose(0, 1)
