"""Conditional flow matching (Lipman et al., ICLR 2023) as an image mechanism.

    x_t = cos(t) x + sin(t) e,    dx_t/dt = cos(t) e - sin(t) x,    e ~ N(0, I)

The noise level is tan(t). For white data the velocity is zero, so a network learns only how images
differ from noise (Albergo and Vanden-Eijnden, ICLR 2023; Lu and Song, ICLR 2025).

Abduction follows the flow from the image to its noise under the factual parents, and prediction
follows it back under the new ones. Only attributes that changed are guided, each by its own weight:

    v = v(pa*) + sum over changed g of (w_g - 1) (v(pa*) - v(pa* with g unknown))

So a null edit is unguided, and nothing amplifies an attribute that was left alone.
"""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import interpolate, silu

from shortcut_audit.generators.config import Flow
from shortcut_audit.generators.mechanisms.base import Mechanism, Shape
from shortcut_audit.generators.mechanisms.layers import (
    Block,
    Modulation,
    centred,
    folded,
    mlp,
    pyramid,
    unfolded,
    zeroed,
)

# Training hides each attribute in this share of the images, which classifier-free guidance needs.
HIDDEN_SHARE = 0.1
# Training samples the noise level from a log-normal distribution (Karras et al., NeurIPS 2022).
LOG_NOISE_MEAN = 0.5
LOG_NOISE_SPREAD = 1.3
# The network sees the log noise level through sines and cosines of these frequencies.
FREQUENCIES = (0.25, 0.5, 1, 2)
# A summary of the whole image joins the context with this weight.
OVERVIEW_SHARE = 0.2
Velocity = Callable[[Tensor, float], Tensor]


class FlowMatching(Mechanism):
    members: Tensor

    def __init__(self, shape: Shape, settings: Flow) -> None:
        super().__init__(shape)
        self.network = UNet(shape.channels, shape.size, shape.parents, settings.width)
        widths = torch.tensor(list(shape.slots.values()), dtype=torch.long)
        # This matrix of attributes x columns of the code is 1 in each attribute's slot.
        members = torch.eye(len(widths)).repeat_interleave(widths, dim=1)
        self.register_buffer("members", members, persistent=False)

    def loss(self, images: Tensor, parents: Tensor) -> Tensor:
        images, device = centred(images), images.device
        log_noise = LOG_NOISE_MEAN + LOG_NOISE_SPREAD * torch.randn(len(images), device=device)
        time, noise = log_noise.exp().atan(), torch.randn_like(images)
        cos, sin = time.cos().view(-1, 1, 1, 1), time.sin().view(-1, 1, 1, 1)
        state, velocity = cos * images + sin * noise, cos * noise - sin * images
        shown = torch.rand(len(images), len(self.members), device=device) >= HIDDEN_SHARE
        estimate = self.network(state, time.tan().log(), parents * (shown.float() @ self.members))
        return (estimate - velocity).square().mean()

    @torch.no_grad()  # Fine-tuning follows one way only, at half the cost.
    def encode(self, images: Tensor, parents: Tensor) -> list[Tensor]:
        velocity = partial(self._velocity, parents=parents)
        return [integrate(velocity, centred(images), self._times)]

    def decode(
        self, latents: list[Tensor], parents: Tensor, factual: Tensor
    ) -> tuple[Tensor, float]:
        guidance = self.inference.guidance
        weights = [
            guidance.get(n, 1) if isinstance(guidance, dict) else guidance for n in self.shape.slots
        ]
        changed = (parents != factual).float() @ self.members.T > 0
        pushes = changed * (parents.new_tensor(weights) - 1)
        velocity = partial(self._guided, parents=parents, pushes=pushes)
        return integrate(velocity, latents[0], self._times[::-1]) / 4 + 0.5, 1

    @property
    def _times(self) -> list[float]:
        return times(*self.inference.noise_levels, self.inference.solver_steps)

    def _velocity(self, state: Tensor, time: float, parents: Tensor) -> Tensor:
        return self.network(state, state.new_full([len(state)], time).tan().log(), parents)

    def _guided(self, state: Tensor, time: float, parents: Tensor, pushes: Tensor) -> Tensor:
        plain = self._velocity(state, time, parents)
        rows, slots = pushes.nonzero(as_tuple=True)
        if not len(rows):
            return plain
        unconditional = self._velocity(state[rows], time, parents[rows] * (1 - self.members[slots]))
        return plain.index_add(
            0, rows, pushes[rows, slots].view(-1, 1, 1, 1) * (plain[rows] - unconditional)
        )


def times(lowest: float, highest: float, steps: int) -> list[float]:
    """Returns the times from one noise level to another, evenly spaced in log noise."""
    return np.arctan(np.geomspace(lowest, highest, steps + 1)).tolist()


def integrate(velocity: Velocity, state: Tensor, grid: Sequence[float]) -> Tensor:
    """Integrates by the Adams-Bashforth method of second order, with one evaluation per step."""
    earlier: tuple[Tensor, float] | None = None
    for start, end in pairwise(grid):
        slope, step = velocity(state, start), end - start
        if earlier:
            state = state + step * (slope + step / (2 * earlier[1]) * (slope - earlier[0]))
        else:
            state = state + step * velocity(state + step / 2 * slope, start + step / 2)
        earlier = slope, step
    return state


class UNet(nn.Module):
    """Maps a noisy image, its noise level and a condition to an image."""

    def __init__(self, channels: int, size: int, conditions: int, width: int) -> None:
        super().__init__()
        sides, widths = pyramid(size, width)
        context, pairs = max(4 * width, 64), list(pairwise(widths))
        self.context = mlp(2 * len(FREQUENCIES) + conditions, context, context)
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
