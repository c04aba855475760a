"""A conditional VAE as the image mechanism of a deep structural causal model.

After Pawlowski, Castro and Glocker (NeurIPS 2020) and De Sousa Ribeiro et al. (ICML 2023):

    abduction    z = mean of q(z | x, pa),  e = (x - mu(z, pa)) / sigma(z, pa)
    action       pa becomes pa*
    prediction   x* = mu(z, pa*) + sigma(z, pa*) e

Carrying e over keeps the patient's fine detail. It also means that the VAE can rescale noise
and texture, but cannot blur them or give them another grain.
"""

import math
from dataclasses import dataclass
from itertools import pairwise

import torch
from torch import Tensor, nn

SMALLEST_MAP = 6
MIN_SIGMA = 1 / 255
# The mean is fitted as if images had this many pixels and this much noise, so that one `beta`
# suits every size. Fitted under its own learned sigma, it would give up on hard regions.
NOMINAL_PIXELS, NOMINAL_SIGMA = 64 * 64, 0.1


@dataclass(frozen=True)
class Noise:
    """Everything about an image that its parents do not explain."""

    latent: Tensor
    residual: Tensor


class ConditionalVAE(nn.Module):
    def __init__(self, channels: int, size: int, parents: int, latents: int, width: int) -> None:
        super().__init__()
        sizes = [size]
        while sizes[-1] > SMALLEST_MAP:
            sizes.append(math.ceil(sizes[-1] / 2))
        widths = [width * min(2**level, 4) for level in range(len(sizes) - 1)]
        smallest = (widths[-1], sizes[-1], sizes[-1])
        hidden = 16 * width

        down: list[nn.Module] = []
        for before, after in pairwise([channels, *widths]):
            down += [nn.Conv2d(before, after, 3, stride=2, padding=1), nn.SiLU()]
        self.encoder = nn.Sequential(
            *down, nn.Flatten(), nn.Linear(math.prod(smallest), hidden), nn.SiLU()
        )
        self.posterior = nn.Sequential(
            nn.Linear(hidden + parents, hidden), nn.SiLU(), nn.Linear(hidden, 2 * latents)
        )

        up: list[nn.Module] = []
        for (before, after), side in zip(pairwise(widths[::-1]), sizes[-2:0:-1], strict=True):
            up += [nn.Upsample(side), nn.Conv2d(before, after, 3, padding=1), nn.SiLU()]
        self.decoder = nn.Sequential(
            nn.Linear(latents + parents, hidden),
            nn.SiLU(),
            nn.Linear(hidden, math.prod(smallest)),
            nn.SiLU(),
            nn.Unflatten(1, smallest),
            *up,
            nn.Conv2d(width, 8 * channels, 3, padding=1),
            nn.PixelShuffle(2),
        )
        # What a parent adds at fixed pixels, such as a burnt-in tag, is too fine for the decoder.
        self.overlay = nn.Parameter(torch.zeros(parents, channels, size, size))
        self.size = size

    def encode(self, images: Tensor, parents: Tensor) -> tuple[Tensor, ...]:
        """Mean and log-variance of q(z | x, pa)."""
        features = self.encoder((4 * images - 2).to(memory_format=torch.channels_last))
        return self.posterior(torch.cat([features, parents], dim=1)).chunk(2, dim=1)

    def decode(self, latent: Tensor, parents: Tensor) -> tuple[Tensor, Tensor]:
        """Mean and standard deviation of each pixel."""
        maps = self.decoder(torch.cat([latent, parents], dim=1))
        mean, spread = maps[..., : self.size, : self.size].chunk(2, dim=1)
        mean = 0.5 + mean / 4 + torch.tensordot(parents, self.overlay, dims=1)
        return mean, MIN_SIGMA + torch.sigmoid(spread - 2)

    def loss(self, images: Tensor, parents: Tensor, beta: float) -> Tensor:
        centre, log_variance = self.encode(images, parents)
        latent = centre + torch.randn_like(centre) * (log_variance / 2).exp()
        mean, sigma = self.decode(latent, parents)
        squares = (images - mean).square()
        mean_fit = squares.mean() / (2 * NOMINAL_SIGMA**2)
        sigma_fit = (squares.detach() / (2 * sigma**2) + sigma.log()).mean()
        divergence = (centre**2 + log_variance.exp() - 1 - log_variance).sum(dim=1).mean() / 2
        return mean_fit + 0.1 * sigma_fit + beta * divergence / NOMINAL_PIXELS

    def abduct(self, images: Tensor, parents: Tensor) -> Noise:
        latent, _ = self.encode(images, parents)
        mean, sigma = self.decode(latent, parents)
        return Noise(latent, (images - mean) / sigma)

    def predict(self, noise: Noise, parents: Tensor) -> Tensor:
        mean, sigma = self.decode(noise.latent, parents)
        return (mean + sigma * noise.residual).clamp(0, 1)
