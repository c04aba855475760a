"""A conditional VAE as an image mechanism (Pawlowski, Castro and Glocker, NeurIPS 2020).

abduction    z = mean of q(z | x, pa),  e = (x - mu(z, pa)) / sigma(z, pa)
prediction   x* = mu(z, pa*) + temperature sigma(z, pa*) e
"""

import torch
from torch import Tensor, nn

from shortcut_audit.generators.config import VAE
from shortcut_audit.generators.mechanisms.base import Mechanism, Shape
from shortcut_audit.generators.mechanisms.layers import Decoder, Encoder

# Images are rounded to grey levels, so no pixel is more certain than one of those.
MIN_SIGMA = 1 / 255
# The mean is fitted as if images had this many pixels and Laplace noise of this size, so that one
# `beta` suits every size. Under the learned sigma, the mean would give up on hard regions.
NOMINAL_PIXELS = 64 * 64
NOMINAL_ERROR = 0.1
# Smaller errors count as squares, which have no kink.
ROUNDING = 0.02
# Fitting sigma counts little, so that the shared layers serve the mean first.
SIGMA_WEIGHT = 0.02


class ConditionalVAE(Mechanism):
    def __init__(self, shape: Shape, settings: VAE) -> None:
        super().__init__(shape)
        latents, width, self.beta = settings.latents, settings.width, settings.beta
        self.encoder = Encoder(shape.channels, shape.size, width, shape.parents, 2 * latents)
        self.decoder = Decoder(latents, shape.parents, shape.size, width, 2 * shape.channels)
        self.pixels = GaussianPixels(shape)

    def posterior(self, images: Tensor, parents: Tensor) -> tuple[Tensor, ...]:
        """Returns the mean and the log standard deviation of q(z | x, pa)."""
        return self.encoder(images, parents).chunk(2, dim=1)

    def loss(self, images: Tensor, parents: Tensor) -> Tensor:
        centre, log_sigma = self.posterior(images, parents)
        latent = centre + torch.randn_like(centre) * log_sigma.exp()
        mean, sigma = self.pixels(self.decoder(latent, parents), parents)
        return variational_loss(images, mean, sigma, self.beta * kl_divergence(centre, log_sigma))

    def encode(self, images: Tensor, parents: Tensor) -> list[Tensor]:
        return [self.posterior(images, parents)[0]]

    def decode(
        self, latents: list[Tensor], parents: Tensor, factual: Tensor
    ) -> tuple[Tensor, Tensor]:
        mean, sigma = self.pixels(self.decoder(latents[0], parents), parents)
        return mean.clamp(0, 1), sigma


class GaussianPixels(nn.Module):
    """Maps a decoder's output to each pixel's mean and standard deviation."""

    def __init__(self, shape: Shape) -> None:
        super().__init__()
        # What a parent adds at fixed pixels, such as a burnt-in tag, is too fine for a decoder.
        self.overlay = nn.Parameter(torch.zeros(shape.parents, shape.channels, *[shape.size] * 2))

    def forward(self, maps: Tensor, parents: Tensor) -> tuple[Tensor, Tensor]:
        mean, spread = maps.chunk(2, dim=1)
        mean = 0.5 + mean / 4 + torch.tensordot(parents, self.overlay, dims=1)
        return mean, MIN_SIGMA + torch.sigmoid(spread - 2)


def kl_divergence(mean: Tensor, log_sigma: Tensor) -> Tensor:
    """Returns KL(N(mean, sigma) || N(0, 1)) of a whole image, averaged over the batch."""
    return ((mean**2 + (2 * log_sigma).exp() - 1) / 2 - log_sigma).sum() / len(mean)


def variational_loss(images: Tensor, mean: Tensor, sigma: Tensor, weighted_kl: Tensor) -> Tensor:
    squares = _squares(images, mean).detach()
    sigma_fit = (squares / (2 * sigma**2) + (sigma / MIN_SIGMA).log()).mean()
    return (
        reconstruction_loss(images, mean) + SIGMA_WEIGHT * sigma_fit + weighted_kl / NOMINAL_PIXELS
    )


def reconstruction_loss(images: Tensor, mean: Tensor, rounding: float = ROUNDING) -> Tensor:
    return ((_squares(images, mean) + rounding**2).sqrt().mean() - rounding) / NOMINAL_ERROR


def _squares(images: Tensor, mean: Tensor) -> Tensor:
    # Black and white stand for everything beyond them, as they do in a saturated image.
    beyond = ((images == 0) & (mean < 0)) | ((images == 1) & (mean > 1))
    return (images - mean).masked_fill(beyond, 0).square()
