"""The layers that the mechanisms share. They take images of any size."""

import math
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn.functional import pad, pixel_shuffle, pixel_unshuffle, silu

from shortcut_audit.models.devices import fast_layout

SMALLEST_MAP = 6


def pyramid(size: int, width: int) -> tuple[list[int], list[int]]:
    """Returns the side and the channels of each map, from half the image down."""
    sides = [math.ceil(size / 2)]
    while sides[-1] > SMALLEST_MAP:
        sides.append(math.ceil(sides[-1] / 2))
    return sides, [width * min(2**level, 4) for level in range(len(sides))]


def arranged(maps: Tensor) -> Tensor:
    return maps.to(memory_format=fast_layout(maps.device))


def centred(images: Tensor) -> Tensor:
    return arranged(4 * images - 2)


def folded(images: Tensor) -> Tensor:
    """Squares of 2 x 2 pixels become channels: no layer works at the costly full size."""
    odd = images.shape[-1] % 2
    even = pad(images, [0, odd, 0, odd], mode="replicate") if odd else images
    return arranged(pixel_unshuffle(even, 2))


def unfolded(maps: Tensor, size: int) -> Tensor:
    return pixel_shuffle(maps, 2)[..., :size, :size]


def zeroed(layer: nn.Conv2d | nn.Linear) -> nn.Module:
    for parameter in layer.parameters():
        nn.init.zeros_(parameter)
    return layer


class Modulation(nn.Module):
    """Scales and shifts each channel by a context vector (Perez et al., AAAI 2018)."""

    def __init__(self, context: int, channels: int) -> None:
        super().__init__()
        self.linear = zeroed(nn.Linear(context, 2 * channels))

    def forward(self, maps: Tensor, context: Tensor) -> Tensor:
        scale, shift = self.linear(context)[..., None, None].chunk(2, dim=1)
        return torch.addcmul(shift, maps, 1 + scale)


class Block(nn.Module):
    """A residual block that a context vector steers."""

    def __init__(self, channels: int, context: int) -> None:
        super().__init__()
        self.first = nn.Conv2d(channels, channels, 3, padding=1, bias=False)
        self.norm = nn.GroupNorm(1, channels, affine=False)
        self.modulation = Modulation(context, channels)
        self.second = zeroed(nn.Conv2d(channels, channels, 3, padding=1, bias=False))

    def forward(self, maps: Tensor, context: Tensor) -> Tensor:
        return maps + self.second(silu(self.modulation(self.norm(self.first(maps)), context)))


def mlp(*widths: int) -> nn.Sequential:
    return nn.Sequential(*(m for pair in pairwise(widths) for m in (nn.Linear(*pair), nn.SiLU())))


class Encoder(nn.Module):
    """Maps an image and a condition vector to a vector."""

    def __init__(self, channels: int, size: int, width: int, conditions: int, outputs: int) -> None:
        super().__init__()
        sides, widths = pyramid(size, width)
        hidden, layers = 16 * width, list[nn.Module]()
        for before, after in pairwise([channels, *widths]):
            layers += [nn.Conv2d(before, after, 3, stride=2, padding=1), nn.SiLU()]
        flat = widths[-1] * sides[-1] ** 2
        self.body = nn.Sequential(*layers, nn.Flatten(), mlp(flat, hidden))
        self.head = nn.Sequential(mlp(hidden + conditions, hidden), nn.Linear(hidden, outputs))

    def forward(self, images: Tensor, condition: Tensor) -> Tensor:
        return self.head(torch.cat([self.body(centred(images)), condition], dim=1))


class Decoder(nn.Module):
    """Maps latents and parents to an image with `outputs` channels."""

    def __init__(self, latents: int, parents: int, size: int, width: int, outputs: int) -> None:
        super().__init__()
        sides, widths = (values[::-1] for values in pyramid(size, width))
        hidden, smallest = 16 * width, (widths[0], sides[0], sides[0])
        self.size, self.sides = size, sides[1:]
        self.context = mlp(latents + parents, hidden)
        self.start = nn.Sequential(mlp(hidden, math.prod(smallest)), nn.Unflatten(1, smallest))
        self.layers = nn.ModuleList(nn.Conv2d(*pair, 3, padding=1) for pair in pairwise(widths))
        self.modulations = nn.ModuleList(Modulation(hidden, after) for after in widths[1:])
        self.head = nn.Conv2d(width, 4 * outputs, 3, padding=1)

    def forward(self, latent: Tensor, parents: Tensor) -> Tensor:
        context = self.context(torch.cat([latent, parents], dim=1))
        maps = arranged(self.start(context))
        for side, layer, modulation in zip(self.sides, self.layers, self.modulations, strict=True):
            maps = silu(modulation(layer(nn.functional.interpolate(maps, side)), context))
        return unfolded(self.head(maps), self.size)
