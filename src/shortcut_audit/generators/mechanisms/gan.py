"""A conditional GAN with an encoder as an image mechanism: x* = G(E(x, pa), pa*).

After BiGAN (Donahue et al., ICLR 2017; Dumoulin et al., ICLR 2017) and Dash et al. (WACV 2022). The
critic tells (x, E(x), pa) from (G(z), z, pa). The last steps train the encoder alone, to invert G.
"""

from collections.abc import Iterator

import torch
from torch import Tensor, nn
from torch.nn.functional import softplus
from torch.nn.utils.parametrizations import spectral_norm

from shortcut_audit.generators.config import GAN
from shortcut_audit.generators.mechanisms.base import Batches, Mechanism, Shape
from shortcut_audit.generators.mechanisms.layers import Decoder, Encoder
from shortcut_audit.models.checkpointer import Checkpointer
from shortcut_audit.models.optimisation import Optimiser

# This share of the steps, at the end, trains the encoder alone.
ENCODER_SHARE = 0.15
# With more momentum, adversarial training oscillates (Radford et al., ICLR 2016).
MOMENTUM = 0.5
# Without a cycle term, a small BiGAN's encoder and generator drift apart (Li et al., NIPS 2017).
CYCLE_WEIGHT = 30
LATENT_WEIGHT = 0.02


class EncoderGAN(Mechanism):
    def __init__(self, shape: Shape, settings: GAN) -> None:
        super().__init__(shape)
        self.latents, self.width = settings.latents, settings.width
        self.encoder = Encoder(shape.channels, shape.size, self.width, shape.parents, self.latents)
        self.generator = Decoder(
            self.latents, shape.parents, shape.size, self.width, shape.channels
        )

    def encode(self, images: Tensor, parents: Tensor) -> list[Tensor]:
        return [self.encoder(images, parents)]

    def decode(
        self, latents: list[Tensor], parents: Tensor, factual: Tensor
    ) -> tuple[Tensor, float]:
        return self._generate(latents[0], parents), 1

    def loss(self, images: Tensor, parents: Tensor) -> Tensor:
        return (self._generate(self.encoder(images, parents), parents) - images).abs().mean()

    def fit(
        self, batches: Batches, steps: int, rate: float, checkpointer: Checkpointer
    ) -> Iterator[Tensor]:
        encoder_steps = round(ENCODER_SHARE * steps)
        yield from self._train_adversarially(batches, steps - encoder_steps, rate, checkpointer)
        self.generator.requires_grad_(False)
        optimiser = Optimiser(self.encoder, rate, 0, encoder_steps)
        checkpointer.follow("optimiser", optimiser)
        for _ in checkpointer.steps("steps of the encoder", encoder_steps):
            images, parents = next(batches)
            latent = torch.randn(len(images), self.latents, device=images.device)
            encoded = self.encoder(self._generate(latent, parents), parents)
            cycle = (encoded - latent).square().mean()
            optimiser.step(loss := self.loss(images, parents) + LATENT_WEIGHT * cycle)
            yield loss
        self.generator.requires_grad_(True)

    def _generate(self, latent: Tensor, parents: Tensor) -> Tensor:
        # A little wider than [0, 1], so that pure black is within reach.
        generated = 0.5 + 0.55 * self.generator(latent, parents).tanh()
        return generated + (generated.clamp(0, 1) - generated).detach()

    def _train_adversarially(
        self, batches: Batches, steps: int, rate: float, checkpointer: Checkpointer
    ) -> Iterator[Tensor]:
        critic = Critic(self.shape, self.latents, self.width).to(next(self.parameters()).device)
        optimiser = Optimiser(self, rate, 0, steps, MOMENTUM, orthogonal=True)
        critic_optimiser = Optimiser(critic, rate, 0, steps, MOMENTUM)
        checkpointer.follow("critic", critic)
        checkpointer.follow("adversarial optimiser", optimiser)
        checkpointer.follow("critic's optimiser", critic_optimiser)
        for _ in checkpointer.steps("training steps", steps):
            images, parents = next(batches)
            latent = torch.randn(len(images), self.latents, device=images.device)
            encoded, generated = self.encoder(images, parents), self._generate(latent, parents)
            pairs = (
                torch.cat([images, generated]),
                torch.cat([encoded, latent]),
                parents.repeat(2, 1),
            )
            sides = images.new_tensor([1, -1]).repeat_interleave(len(images))
            critic.requires_grad_(True)
            scores = critic(*(part.detach() for part in pairs))
            critic_optimiser.step(softplus(-sides * scores).mean())
            critic.requires_grad_(False)
            cycle = (self._generate(encoded, parents) - images).abs().mean()
            optimiser.step(loss := softplus(sides * critic(*pairs)).mean() + CYCLE_WEIGHT * cycle)
            yield loss


class Critic(nn.Module):
    """Parents enter by projection (Miyato and Koyama, ICLR 2018), so they cannot be ignored."""

    def __init__(self, shape: Shape, latents: int, width: int) -> None:
        super().__init__()
        conditions = latents + shape.parents
        self.network = Encoder(shape.channels, shape.size, width, conditions, 1 + shape.parents)
        for layer in [m for m in self.modules() if isinstance(m, nn.Conv2d | nn.Linear)]:
            spectral_norm(layer)

    def forward(self, images: Tensor, latent: Tensor, parents: Tensor) -> Tensor:
        scores = self.network(images, torch.cat([latent, parents], dim=1))
        return scores[:, 0] + (scores[:, 1:] * parents).sum(dim=1)
