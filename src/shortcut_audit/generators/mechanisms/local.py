"""An edit of appearance, which sees too little of an image to change its anatomy.

    x* = x + f(what lies around the pixel, its place, grain; pa, pa*)

f is a small mlp, the same for every pixel. It learns to give each place the tone and texture
that real images with the new parents have there, by the energy distance (Székely and Rizzo, 2013).
"""

import zlib
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn.functional import silu

from shortcut_audit.generators.config import Local
from shortcut_audit.generators.mechanisms.base import Mechanism, Shape
from shortcut_audit.generators.mechanisms.layers import mlp, zeroed

# The context that adjusts the layers' weights has this many numbers.
STEERING_WIDTH = 32
# Each pixel's position has a learned embedding with this many channels.
PLACE_CHANNELS = 4
# A step compares the images at this many random pixels, whatever their size.
COMPARED_PLACES = 384
# Small inputs and factors make their weights learn slowly, and large ones quickly.
GRAIN_GAINS = (0.3, 1, 2)
PLACE_GAIN = 5
STEERING_GAIN = 0.3
# Without this penalty, each place would learn the chance differences between the domains' patients.
SMOOTHNESS_WEIGHT = 0.5
# Without this penalty, a tone that the target lacks may be turned into its opposite.
INVERSION_WEIGHT = 3
# Keeps the gradient of a distance finite at zero.
DISTANCE_EPSILON = 0.01
# The sigmas of Gaussian blurs, as shares of the image's side.
SCALES = (0.011, 0.025, 0.06, 0.15)
# Brings the differences between blurs to about the spread of the pixels.
BAND_GAIN = 4


class LocalEdit(Mechanism):
    def __init__(self, shape: Shape, settings: Local) -> None:
        super().__init__(shape)
        features = shape.channels * (len(SCALES) + 2) + len(GRAIN_GAINS) + PLACE_CHANNELS
        self.scale_space = ScaleSpace(shape.size)
        self.context = mlp(2 * shape.parents, STEERING_WIDTH)
        self.places = nn.Parameter(torch.zeros(1, PLACE_CHANNELS, shape.size, shape.size))
        self.first = HyperLinear(features, settings.width)
        self.second = HyperLinear(settings.width, settings.width)
        self.head = HyperLinear(settings.width, shape.channels)
        self.direct = HyperLinear(features, shape.channels)
        zeroed(self.head.shared)
        zeroed(self.direct.shared)

    def encode(self, images: Tensor, parents: Tensor) -> list[Tensor]:
        """Returns the image, and grain that its pixels seed, so that the batch does not matter."""
        seeds = (zlib.crc32(image.tobytes()) for image in images.detach().cpu().numpy())
        sources = (torch.Generator().manual_seed(seed) for seed in seeds)
        grain = [torch.randn(1, *images.shape[2:], generator=source) for source in sources]
        return [images, torch.stack(grain).to(images.device)]

    def decode(
        self, latents: list[Tensor], parents: Tensor, factual: Tensor
    ) -> tuple[Tensor, float]:
        images, grain = latents
        maps = [
            self.scale_space.maps(4 * images - 2),
            *map(torch.mul, self.scale_space.levels(grain), GRAIN_GAINS),
            PLACE_GAIN * self.places.expand(len(images), -1, -1, -1),
        ]
        features = torch.cat(maps, dim=1).flatten(2)
        context = self.context(torch.cat([factual, parents], dim=1))
        hidden = silu(self.first(features, context))
        hidden = hidden + silu(self.second(hidden, context))
        change = self.head(hidden, context) + self.direct(features, context)
        changed = (parents != factual).any(dim=1).view(-1, 1, 1, 1)
        return images + changed * change.view(images.shape) / 4, 1

    def loss(self, images: Tensor, parents: Tensor) -> Tensor:
        """Returns the energy distance at random places, less its term for real images alone."""
        # Each image takes the first differing parents in the batch, so many share one transition.
        others = parents[(parents[:, None] != parents).any(dim=2).byte().argmax(dim=1)]
        edited, _ = self.decode([images, torch.randn_like(images[:, :1])], others, parents)
        edited = edited + (edited.clamp(0, 1) - edited).detach()
        places = torch.randint(self.shape.size**2, [COMPARED_PLACES], device=images.device)
        generated, real = (self.scale_space.sampled(batch, places) for batch in (edited, images))
        generated, real = (points / (real.std(dim=(0, 1)) + 1e-3) for points in (generated, real))
        transitions = torch.cat([parents, others], dim=1)
        peers = _similarity(transitions, transitions).fill_diagonal_(0)
        across = _weighted(_distances(generated, real), _similarity(others, parents))
        gaps = 2 * across - _weighted(_distances(generated, generated), peers)
        tones = (points[..., : self.shape.channels] for points in (real, generated))
        gaps = gaps + INVERSION_WEIGHT * _weighted(_inversions(*tones), peers)
        # An image without peers would be drawn towards the target's average.
        weights = peers.sum(dim=1).clamp(max=1)
        roughness = sum(self.places.diff(dim=axis).abs().mean() for axis in (-2, -1))
        return (weights * gaps).sum() / (weights.sum() + 1e-6) + SMOOTHNESS_WEIGHT * roughness


class HyperLinear(nn.Module):
    """A linear layer for every pixel, whose weights each image's context adjusts."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.shared = nn.Linear(inputs, outputs)
        self.steering = zeroed(nn.Linear(STEERING_WIDTH, outputs * (inputs + 1)))

    def forward(self, maps: Tensor, context: Tensor) -> Tensor:
        shared = torch.cat([self.shared.bias[:, None], self.shared.weight], dim=1)
        weights = shared + STEERING_GAIN * self.steering(context).view(-1, *shared.shape)
        return torch.baddbmm(weights[..., :1], weights[..., 1:], maps)


def _similarity(codes: Tensor, others: Tensor) -> Tensor:
    """Returns 1 for equal parents, about 0 for another category, and between for near numbers."""
    return (-4 * (codes[:, None] - others).square().sum(dim=2)).exp()


def _distances(points: Tensor, others: Tensor) -> Tensor:
    norms = points.square().sum(dim=2)[..., None] + others.square().sum(dim=2)[:, None]
    squares = torch.baddbmm(norms, points, others.mT, alpha=-2).clamp(min=0)
    return (squares + DISTANCE_EPSILON).sqrt()


def _inversions(before: Tensor, after: Tensor) -> Tensor:
    """Returns -(x_i - x_j) (x*_i - x*_j), where the darker of two pixels has become the lighter."""
    products = before @ after.mT
    diagonal = products.diagonal(dim1=1, dim2=2)
    return (products + products.mT - diagonal[:, None] - diagonal[..., None]).relu()


def _weighted(pairs: Tensor, weights: Tensor) -> Tensor:
    """Reduces places x images x images to each image's weighted mean."""
    return (pairs.mean(dim=0) * weights).sum(dim=1) / (weights.sum(dim=1) + 1e-6)


class ScaleSpace(nn.Module):
    """Describes what lies around each pixel, at several scales."""

    blurs: Tensor

    def __init__(self, size: int) -> None:
        super().__init__()
        gaps = (torch.arange(size) - torch.arange(size)[:, None]) / size
        blurs = torch.stack([(-((gaps / scale) ** 2) / 2).softmax(dim=1) for scale in SCALES])
        self.register_buffer("blurs", blurs, persistent=False)

    def blurred(self, images: Tensor, level: int) -> Tensor:
        return self.blurs[level] @ images @ self.blurs[level].T

    def levels(self, images: Tensor) -> list[Tensor]:
        return [images, *(self.blurred(images, level) for level in range(len(SCALES)))]

    def maps(self, images: Tensor) -> Tensor:
        """Stacks the pixels, their detail at each scale, and the local contrast as channels."""
        levels = self.levels(images)
        bands = [BAND_GAIN * (finer - coarser) for finer, coarser in pairwise(levels)]
        contrast = BAND_GAIN * self.blurred((images - levels[-2]).abs(), -2) - 1
        return torch.cat([images, *bands, contrast], dim=1)

    def sampled(self, images: Tensor, places: Tensor) -> Tensor:
        """Returns places x images x features: the values, and the detail and slopes by scale."""
        size, levels = images.shape[-1], [level.flatten(2) for level in self.levels(images)]
        rows, columns = places // size, places % size
        values = [level[..., places] for level in levels]
        features = [values[0], *(finer - coarser for finer, coarser in pairwise(values))]
        for level, value, scale in zip(levels, values, (0, *SCALES), strict=True):
            step = max(1, round(2 * scale * size))
            below = (rows + step).clamp(max=size - 1) * size + columns
            beside = rows * size + (columns + step).clamp(max=size - 1)
            features += [level[..., below] - value, level[..., beside] - value]
        # Counted once, the tone would drown in the many measures of detail.
        return torch.cat([*features, *values[:1] * 3], dim=1).permute(2, 0, 1).contiguous()
