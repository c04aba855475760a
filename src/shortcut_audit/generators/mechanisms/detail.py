"""The finest latents of a hierarchical VAE, which are inferred from what the others leave out.

They pass through the decoder's state in both directions, so they are not tied to a pixel: under new
parents, the state decides where a detail shows, and how strongly.
"""

import torch
from torch import Tensor, nn

from shortcut_audit.generators.mechanisms.gaussians import (
    NOMINAL_PIXELS,
    divergence,
    fit_of,
)
from shortcut_audit.generators.mechanisms.layers import folded, unfolded, zeroed

# What is left out is this many times fainter than an image.
GAIN = 16
# With this weight of the KL term and this rounding of the error, about a grey level is kept.
BETA, ROUNDING = 0.1, 1 / 255
# Its errors are small beside the other levels', so that fine-tuning would give them up first.
WEIGHT = 3


class Detail(nn.Module):
    def __init__(self, channels: int, width: int) -> None:
        super().__init__()
        latents = 4 * channels
        self.posterior = Gated(4 * channels, width, latents)
        self.log_sigma = zeroed(nn.Conv2d(width, latents, 1))
        self.decoder = Gated(latents, width, 4 * channels)

    def encode(self, images: Tensor, coarse: Tensor, state: Tensor) -> Tensor:
        return self.posterior(folded(GAIN * (images - coarse.clamp(0, 1))), state)

    def decode(self, latents: Tensor, coarse: Tensor, state: Tensor) -> Tensor:
        return coarse.clamp(0, 1) + unfolded(self.decoder(latents, state), coarse.shape[-1]) / GAIN

    def loss(self, images: Tensor, coarse: Tensor, state: Tensor) -> Tensor:
        """The coarser levels learn nothing from it, or they would leave the image to this one."""
        coarse, state = coarse.detach(), state.detach()
        mean, log_sigma = self.encode(images, coarse, state), self.log_sigma(state).clamp(-7, 1)
        drawn = self.decode(mean + log_sigma.exp() * torch.randn_like(mean), coarse, state)
        rate = divergence(mean, log_sigma) / NOMINAL_PIXELS
        return WEIGHT * (fit_of(images, drawn, ROUNDING) + BETA * rate)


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
