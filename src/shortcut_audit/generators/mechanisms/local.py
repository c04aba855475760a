"""An edit of appearance, which sees too little of an image to redraw its anatomy.

    x* = x + f(what lies around the pixel, its place, grain; pa, pa*)

f is a small perceptron, the same for every pixel. It learns to give each place the tone and texture
that real images with the new parents have there, by the energy distance (Székely and Rizzo, 2013).
"""

import zlib

import torch
from torch import Tensor, nn
from torch.nn.functional import silu

from shortcut_audit.generators.config import Local
from shortcut_audit.generators.mechanisms.base import Mechanism, Shape
from shortcut_audit.generators.mechanisms.layers import perceptron, zeroed
from shortcut_audit.generators.mechanisms.surroundings import SCALES, Surroundings

CONTEXT, PLACE_CHANNELS, COMPARED_PLACES = 32, 4, 384
# Small inputs and factors make their weights learn slowly, and large ones quickly.
GRAIN_GAINS, PLACE_GAIN, STEERING_GAIN = (0.3, 1, 2), 5, 0.3
# Without it, each place would learn the chance differences between the domains' patients.
SMOOTHNESS = 0.5
# Without it, a tone that the target lacks may be turned into its opposite.
ORDER = 3
# Keeps the gradient of a distance finite at zero.
SOFT = 0.01


class LocalEdit(Mechanism):
    def __init__(self, shape: Shape, settings: Local) -> None:
        super().__init__(shape)
        given = shape.channels * (len(SCALES) + 2) + len(GRAIN_GAINS) + PLACE_CHANNELS
        self.surroundings = Surroundings(shape.size)
        self.context = perceptron(2 * shape.parents, CONTEXT)
        self.places = nn.Parameter(torch.zeros(1, PLACE_CHANNELS, shape.size, shape.size))
        self.first, self.second = (Steered(own, settings.width) for own in (given, settings.width))
        self.head, self.direct = (Steered(own, shape.channels) for own in (settings.width, given))
        for last in (self.head, self.direct):
            zeroed(last.shared)

    def encode(self, images: Tensor, parents: Tensor) -> list[Tensor]:
        """The image itself, and grain that its pixels seed, whatever batch it is in."""
        seeds = (zlib.crc32(image.tobytes()) for image in images.detach().cpu().numpy())
        sources = (torch.Generator().manual_seed(seed) for seed in seeds)
        grain = [torch.randn(1, *images.shape[2:], generator=source) for source in sources]
        return [images, torch.stack(grain).to(images.device)]

    def decode(
        self, latents: list[Tensor], parents: Tensor, factual: Tensor
    ) -> tuple[Tensor, float]:
        images, grain = latents
        maps = [
            self.surroundings.maps(4 * images - 2),
            *map(torch.mul, self.surroundings.levels(grain), GRAIN_GAINS),
            PLACE_GAIN * self.places.expand(len(images), -1, -1, -1),
        ]
        given = torch.cat(maps, dim=1).flatten(2)
        context = self.context(torch.cat([factual, parents], dim=1))
        hidden = silu(self.first(given, context))
        hidden = hidden + silu(self.second(hidden, context))
        change = self.head(hidden, context) + self.direct(given, context)
        changed = (parents != factual).any(dim=1).view(-1, 1, 1, 1)
        return images + changed * change.view(images.shape) / 4, 1

    def loss(self, images: Tensor, parents: Tensor) -> Tensor:
        """The energy distance at random places, without its term for the real images alone."""
        # The first other parents in the batch, so that many images make the same journey.
        others = parents[(parents[:, None] != parents).any(dim=2).byte().argmax(dim=1)]
        drawn, _ = self.decode([images, torch.randn_like(images[:, :1])], others, parents)
        drawn = drawn + (drawn.clamp(0, 1) - drawn).detach()
        places = torch.randint(self.shape.size**2, [COMPARED_PLACES], device=images.device)
        made, real = (self.surroundings.sampled(own, places) for own in (drawn, images))
        made, real = (own / (real.std(dim=(0, 1)) + 1e-3) for own in (made, real))
        journeys = torch.cat([parents, others], dim=1)
        peers = _likeness(journeys, journeys).fill_diagonal_(0)
        across = _weighted(_distances(made, real), _likeness(others, parents))
        gaps = 2 * across - _weighted(_distances(made, made), peers)
        tones = (own[..., : self.shape.channels] for own in (real, made))
        gaps = gaps + ORDER * _weighted(_inversions(*tones), peers)
        # An image without peers would be drawn towards the target's average.
        weights = peers.sum(dim=1).clamp(max=1)
        rough = sum(self.places.diff(dim=axis).abs().mean() for axis in (-2, -1))
        return (weights * gaps).sum() / (weights.sum() + 1e-6) + SMOOTHNESS * rough


class Steered(nn.Module):
    """A linear layer for every pixel, whose weights each image's context adjusts."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.shared = nn.Linear(inputs, outputs)
        self.steering = zeroed(nn.Linear(CONTEXT, outputs * (inputs + 1)))

    def forward(self, maps: Tensor, context: Tensor) -> Tensor:
        shared = torch.cat([self.shared.bias[:, None], self.shared.weight], dim=1)
        own = shared + STEERING_GAIN * self.steering(context).view(-1, *shared.shape)
        return torch.baddbmm(own[..., :1], own[..., 1:], maps)


def _likeness(codes: Tensor, others: Tensor) -> Tensor:
    """1 for equal parents, about 0 for another category, and between for near numbers."""
    return (-4 * (codes[:, None] - others).square().sum(dim=2)).exp()


def _distances(points: Tensor, others: Tensor) -> Tensor:
    norms = points.square().sum(dim=2)[..., None] + others.square().sum(dim=2)[:, None]
    return (torch.baddbmm(norms, points, others.mT, alpha=-2).clamp(min=0) + SOFT).sqrt()


def _inversions(before: Tensor, after: Tensor) -> Tensor:
    """-(x_i - x_j) (x*_i - x*_j), where the darker of two pixels has become the lighter."""
    products = before @ after.mT
    own = products.diagonal(dim1=1, dim2=2)
    return (products + products.mT - own[:, None] - own[..., None]).relu()


def _weighted(pairs: Tensor, weights: Tensor) -> Tensor:
    """From places x images x images to each image's mean."""
    return (pairs.mean(dim=0) * weights).sum(dim=1) / (weights.sum(dim=1) + 1e-6)
