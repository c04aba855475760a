"""A small U-Net from a noisy image, its noise level and a condition to an image."""

from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn.functional import interpolate, silu

from shortcut_audit.generators.mechanisms.layers import (
    Block,
    Modulation,
    folded,
    perceptron,
    pyramid,
    unfolded,
    zeroed,
)

FREQUENCIES = (0.25, 0.5, 1, 2)
OVERVIEW_SHARE = 0.2


class UNet(nn.Module):
    def __init__(self, channels: int, size: int, conditions: int, width: int) -> None:
        super().__init__()
        sides, widths = pyramid(size, width)
        context, pairs = max(4 * width, 64), list(pairwise(widths))
        self.context = perceptron(2 * len(FREQUENCIES) + conditions, context, context)
        self.stem = nn.Conv2d(4 * channels, width, 3, padding=1)
        # Convolutions cannot tell where they are, and a scanner's tag has its fixed place.
        self.places = nn.Parameter(torch.zeros(1, width, sides[0], sides[0]))
        self.descent = nn.ModuleList(Block(level_width, context) for level_width in widths[:-1])
        self.shrink = nn.ModuleList(nn.Conv2d(a, b, 3, stride=2, padding=1) for a, b in pairs)
        self.middle = Block(widths[-1], context)
        self.overview = nn.Sequential(
            nn.Flatten(), nn.Linear(widths[-1] * sides[-1] ** 2, context), nn.LayerNorm(context)
        )
        self.grow = nn.ModuleList(nn.Conv2d(b, a, 3, padding=1) for a, b in pairs)
        self.ascent = nn.ModuleList(Block(level_width, context) for level_width in widths[:-1])
        self.gain = Modulation(context, width)
        self.head = zeroed(nn.Conv2d(width, 4 * channels, 3, padding=1))
        self.passed = Modulation(context, 4 * channels)

    def forward(self, images: Tensor, log_noise: Tensor, conditions: Tensor) -> Tensor:
        phases = log_noise[:, None] * log_noise.new_tensor(FREQUENCIES)
        context = self.context(torch.cat([phases.sin(), phases.cos(), conditions], dim=1))
        inputs = folded(images)
        maps, skips = self.stem(inputs) + self.places, []
        for block, shrink in zip(self.descent, self.shrink, strict=True):
            skips.append(block(maps, context))
            maps = shrink(silu(skips[-1]))
        maps = self.middle(maps, context)
        context = context + OVERVIEW_SHARE * self.overview(maps)
        for grow, block, skip in reversed(list(zip(self.grow, self.ascent, skips, strict=True))):
            maps = block(skip + interpolate(grow(silu(maps)), skip.shape[-1]), context)
        direct = self.passed(inputs, context) - inputs
        return unfolded(self.head(self.gain(maps, context)) + direct, images.shape[-1])
