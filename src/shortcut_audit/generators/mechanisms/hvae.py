"""A hierarchical VAE as an image mechanism (De Sousa Ribeiro et al., ICML 2023).

Each resolution has a map of latents z. One state h builds the image from z and the parents, and
another state s gives each map its prior. With the exogenous prior, s never sees the parents, so z
is noise and is kept. As a mediator, z also follows its prior p from pa to pa*:

    z* = z + (1 - mediation) (mean of p(z | pa*) - mean of p(z | pa))
"""

from collections.abc import Callable
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn.functional import interpolate, silu

from shortcut_audit.generators.config import HVAE
from shortcut_audit.generators.mechanisms.base import Mechanism, Shape
from shortcut_audit.generators.mechanisms.layers import (
    Block,
    Modulation,
    arranged,
    centred,
    folded,
    mlp,
    pyramid,
    unfolded,
    zeroed,
)
from shortcut_audit.generators.mechanisms.vae import (
    NOMINAL_PIXELS,
    GaussianPixels,
    kl_divergence,
    reconstruction_loss,
    variational_loss,
)

CONTEXT_WIDTH = 64
LOG_SIGMA_RANGE = (-7, 3)
# What the coarser levels leave to the detail is this many times fainter than an image.
DETAIL_GAIN = 16
# With this weight of the KL term and this rounding of the error, about a grey level is kept.
DETAIL_BETA = 0.1
DETAIL_ROUNDING = 1 / 255
# The detail's errors are small beside the other levels', so fine-tuning would give them up first.
DETAIL_WEIGHT = 3
# Gives a level's latents from its number, the state h, and the prior's mean and log sigma.
Choice = Callable[[int, Tensor, Tensor, Tensor], Tensor]


class Level(nn.Module):
    def __init__(self, above: int, channels: int, side: int, latents: int) -> None:
        super().__init__()
        self.side = side
        self.grow, self.grow_prior = (nn.Conv2d(above, channels, k, padding=k // 2) for k in (3, 1))
        self.places = nn.Parameter(torch.zeros(2, channels, side, side))
        self.prior_context = Modulation(CONTEXT_WIDTH, channels)
        self.prior = zeroed(nn.Conv2d(channels, 2 * latents, 3, padding=1))
        self.posterior_context = Modulation(CONTEXT_WIDTH, channels)
        self.compare = nn.Conv2d(2 * channels, channels, 1)
        self.posterior = nn.Conv2d(channels, 2 * latents, 3, padding=1)
        self.absorb = nn.Conv2d(latents, 2 * channels, 3, padding=1)
        self.block = Block(channels, CONTEXT_WIDTH)


class HierarchicalVAE(Mechanism):
    def __init__(self, shape: Shape, settings: HVAE) -> None:
        super().__init__(shape)
        self.beta, self.mediator = settings.beta, settings.prior == "mediator"
        sides, widths = pyramid(shape.size, settings.width)
        self.context = mlp(shape.parents, CONTEXT_WIDTH, CONTEXT_WIDTH)
        self.shrink = nn.ModuleList(
            nn.Conv2d(before, after, 3, stride=2 if level else 1, padding=1)
            for level, (before, after) in enumerate(pairwise([4 * shape.channels, *widths]))
        )
        self.refine = nn.ModuleList(Block(channels, CONTEXT_WIDTH) for channels in widths)
        self.top = (widths[-1], sides[-1], sides[-1])
        self.start = nn.Linear(CONTEXT_WIDTH, widths[-1] * sides[-1] ** 2)
        # Coarse maps have more channels, as they have few places.
        self.levels = nn.ModuleList(
            Level(above, channels, side, settings.latents * channels // settings.width)
            for above, channels, side in reversed(
                list(zip([*widths[1:], widths[-1]], widths, sides, strict=True))
            )
        )
        self.gain = Modulation(CONTEXT_WIDTH, settings.width)
        self.head = nn.Conv2d(settings.width, 8 * shape.channels, 3, padding=1)
        self.pixels = GaussianPixels(shape)
        self.detail = Detail(shape.channels, settings.width) if settings.detail else None

    def loss(self, images: Tensor, parents: Tensor) -> Tensor:
        posterior, terms = self._posterior(images, parents), []

        def draw(level: int, state: Tensor, prior_mean: Tensor, prior_log_sigma: Tensor) -> Tensor:
            offset, log_ratio = posterior(level, state)
            terms.append(kl_divergence(offset, log_ratio))
            spread = log_ratio.exp() * torch.randn_like(offset)
            return prior_mean + prior_log_sigma.exp() * (offset + spread)

        mean, sigma, state = self._top_down(parents, draw)
        loss = variational_loss(images, mean, sigma, self.beta * torch.stack(terms).sum())
        return loss + self.detail.loss(images, mean, state) if self.detail else loss

    def encode(self, images: Tensor, parents: Tensor) -> list[Tensor]:
        """Returns each level's latents, with the mean of their prior in the further channels."""
        posterior, latents = self._posterior(images, parents), []

        def centre(level: int, state: Tensor, mean: Tensor, log_sigma: Tensor) -> Tensor:
            latent = mean + log_sigma.exp() * posterior(level, state)[0]
            latents.append(torch.cat([latent, mean], dim=1))
            return latent

        mean, _, state = self._top_down(parents, centre)
        return [*latents, self.detail.encode(images, mean, state)] if self.detail else latents

    def decode(
        self, latents: list[Tensor], parents: Tensor, factual: Tensor
    ) -> tuple[Tensor, Tensor]:
        def kept(level: int, state: Tensor, mean: Tensor, log_sigma: Tensor) -> Tensor:
            latent, factual_mean = latents[level].chunk(2, dim=1)
            return latent + (1 - self.inference.mediation) * (mean - factual_mean)

        mean, sigma, state = self._top_down(parents, kept)
        mean = self.detail.decode(latents[-1], mean, state) if self.detail else mean
        return mean.clamp(0, 1), sigma

    def _posterior(
        self, images: Tensor, parents: Tensor
    ) -> Callable[[int, Tensor], tuple[Tensor, Tensor]]:
        """Returns q(z | x, pa) by level, relative to p(z) (Vahdat and Kautz, NeurIPS 2020)."""
        context, maps, features = self.context(parents), folded(centred(images)), list[Tensor]()
        for shrink, refine in zip(self.shrink, self.refine, strict=True):
            features.insert(0, refine(shrink(maps), context))
            maps = silu(features[0])

        def posterior(number: int, state: Tensor) -> tuple[Tensor, Tensor]:
            level = self._level(number)
            joined = level.compare(torch.cat([features[number], state], dim=1))
            return _gaussian(level.posterior(silu(level.posterior_context(joined, context))))

        return posterior

    def _top_down(self, parents: Tensor, choose: Choice) -> tuple[Tensor, Tensor, Tensor]:
        """Returns each pixel's mean and spread, and the last state."""
        context = self.context(parents)
        prior_context = context if self.mediator else torch.zeros_like(context)
        state = arranged(self.start(context).view(-1, *self.top))
        prior_state = torch.zeros_like(state)
        for number in range(len(self.levels)):
            level = self._level(number)
            state = interpolate(level.grow(silu(state)), level.side) + level.places[0]
            prior_state = interpolate(level.grow_prior(prior_state), level.side) + level.places[1]
            prior = level.prior(silu(level.prior_context(prior_state, prior_context)))
            latent = choose(number, state, *_gaussian(prior))
            state_update, prior_update = level.absorb(latent).chunk(2, dim=1)
            state = level.block(state + state_update, context)
            prior_state = silu(prior_state + prior_update)
        state = self.gain(silu(state), context)
        return *self.pixels(unfolded(self.head(state), self.shape.size), parents), state

    def _level(self, number: int) -> Level:
        return self.levels[number]  # type: ignore[return-value]


def _gaussian(maps: Tensor) -> tuple[Tensor, Tensor]:
    mean, log_sigma = maps.chunk(2, dim=1)
    return mean, log_sigma.clamp(*LOG_SIGMA_RANGE)


class Detail(nn.Module):
    """The finest latents, which are inferred from what the others leave out.

    They pass through the decoder's state in both directions, so they are not tied to a pixel: under
    new parents, the state decides where a detail shows, and how strongly.
    """

    def __init__(self, channels: int, width: int) -> None:
        super().__init__()
        latents = 4 * channels
        self.posterior = Gated(4 * channels, width, latents)
        self.log_sigma = zeroed(nn.Conv2d(width, latents, 1))
        self.decoder = Gated(latents, width, 4 * channels)

    def encode(self, images: Tensor, coarse: Tensor, state: Tensor) -> Tensor:
        return self.posterior(folded(DETAIL_GAIN * (images - coarse.clamp(0, 1))), state)

    def decode(self, latents: Tensor, coarse: Tensor, state: Tensor) -> Tensor:
        detail = unfolded(self.decoder(latents, state), coarse.shape[-1])
        return coarse.clamp(0, 1) + detail / DETAIL_GAIN

    def loss(self, images: Tensor, coarse: Tensor, state: Tensor) -> Tensor:
        """The coarser levels learn nothing from it, or they would leave the image to this one."""
        coarse, state = coarse.detach(), state.detach()
        mean, log_sigma = self.encode(images, coarse, state), self.log_sigma(state).clamp(-7, 1)
        drawn = self.decode(mean + log_sigma.exp() * torch.randn_like(mean), coarse, state)
        rate = kl_divergence(mean, log_sigma) / NOMINAL_PIXELS
        return DETAIL_WEIGHT * (
            reconstruction_loss(images, drawn, DETAIL_ROUNDING) + DETAIL_BETA * rate
        )


class Gated(nn.Module):
    """A linear filter, whose channels the state scales at each place."""

    def __init__(self, inputs: int, width: int, outputs: int) -> None:
        super().__init__()
        self.first = nn.Conv2d(inputs, width, 3, padding=1, bias=False)
        self.second = zeroed(nn.Conv2d(width, width, 3, padding=1, bias=False))
        self.gates = zeroed(nn.Conv2d(width, 2 * width, 1))
        self.last = nn.Conv2d(width, outputs, 1, bias=False)

    def forward(self, maps: Tensor, state: Tensor) -> Tensor:
        first_gate, second_gate = (2 * self.gates(state).sigmoid()).chunk(2, dim=1)
        hidden = self.first(maps) * first_gate
        return self.last(hidden + self.second(hidden) * second_gate)
