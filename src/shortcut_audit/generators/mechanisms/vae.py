"""A conditional VAE as an image mechanism (Pawlowski, Castro and Glocker, NeurIPS 2020).

abduction    z = mean of q(z | x, pa),  e = (x - mu(z, pa)) / sigma(z, pa)
prediction   x* = mu(z, pa*) + temperature sigma(z, pa*) e
"""

import torch
from torch import Tensor

from shortcut_audit.generators.config import VAE
from shortcut_audit.generators.mechanisms.base import Mechanism, Shape
from shortcut_audit.generators.mechanisms.gaussians import Pixels, divergence, variational_loss
from shortcut_audit.generators.mechanisms.layers import Decoder, Encoder


class ConditionalVAE(Mechanism):
    def __init__(self, shape: Shape, settings: VAE) -> None:
        super().__init__(shape)
        latents, width, self.beta = settings.latents, settings.width, settings.beta
        self.encoder = Encoder(shape.channels, shape.size, width, shape.parents, 2 * latents)
        self.decoder = Decoder(latents, shape.parents, shape.size, width, 2 * shape.channels)
        self.pixels = Pixels(shape)

    def posterior(self, images: Tensor, parents: Tensor) -> tuple[Tensor, ...]:
        """The mean and the log standard deviation of q(z | x, pa)."""
        return self.encoder(images, parents).chunk(2, dim=1)

    def loss(self, images: Tensor, parents: Tensor) -> Tensor:
        centre, log_sigma = self.posterior(images, parents)
        latent = centre + torch.randn_like(centre) * log_sigma.exp()
        mean, sigma = self.pixels(self.decoder(latent, parents), parents)
        return variational_loss(images, mean, sigma, self.beta * divergence(centre, log_sigma))

    def encode(self, images: Tensor, parents: Tensor) -> list[Tensor]:
        return [self.posterior(images, parents)[0]]

    def decode(
        self, latents: list[Tensor], parents: Tensor, factual: Tensor
    ) -> tuple[Tensor, Tensor]:
        mean, sigma = self.pixels(self.decoder(latents[0], parents), parents)
        return mean.clamp(0, 1), sigma
