"""The Gaussian pixels and latents of the variational mechanisms."""

import torch
from torch import Tensor, nn

from shortcut_audit.generators.mechanisms.base import Shape

MIN_SIGMA = 1 / 255
# The mean is fitted as if images had this many pixels and Laplace noise of this size, so that one
# `beta` suits every size. Under the learned sigma, the mean would give up on hard regions.
NOMINAL_PIXELS, NOMINAL_ERROR = 64 * 64, 0.1
# Smaller errors count as squares, which have no kink.
ROUNDING = 0.02
SIGMA_WEIGHT = 0.02


class Pixels(nn.Module):
    """Maps a decoder's output to each pixel's mean and standard deviation."""

    def __init__(self, shape: Shape) -> None:
        super().__init__()
        # What a parent adds at fixed pixels, such as a burnt-in tag, is too fine for a decoder.
        self.overlay = nn.Parameter(torch.zeros(shape.parents, shape.channels, *[shape.size] * 2))

    def forward(self, maps: Tensor, parents: Tensor) -> tuple[Tensor, Tensor]:
        mean, spread = maps.chunk(2, dim=1)
        mean = 0.5 + mean / 4 + torch.tensordot(parents, self.overlay, dims=1)
        return mean, MIN_SIGMA + torch.sigmoid(spread - 2)


def divergence(mean: Tensor, log_sigma: Tensor) -> Tensor:
    """KL(N(mean, sigma) || N(0, 1)) of a whole image, averaged over the batch."""
    return ((mean**2 + (2 * log_sigma).exp() - 1) / 2 - log_sigma).sum() / len(mean)


def variational_loss(images: Tensor, mean: Tensor, sigma: Tensor, weighted_kl: Tensor) -> Tensor:
    squares = _squares(images, mean).detach()
    sigma_fit = (squares / (2 * sigma**2) + (sigma / MIN_SIGMA).log()).mean()
    return fit_of(images, mean) + SIGMA_WEIGHT * sigma_fit + weighted_kl / NOMINAL_PIXELS


def fit_of(images: Tensor, mean: Tensor, rounding: float = ROUNDING) -> Tensor:
    return ((_squares(images, mean) + rounding**2).sqrt().mean() - rounding) / NOMINAL_ERROR


def _squares(images: Tensor, mean: Tensor) -> Tensor:
    # Black and white stand for everything beyond them, as they do in a saturated image.
    beyond = ((images == 0) & (mean < 0)) | ((images == 1) & (mean > 1))
    return (images - mean).masked_fill(beyond, 0).square()
