"""The path between images and noise, and a solver that follows it either way.

    x_t = cos(t) x + sin(t) e,    dx_t/dt = cos(t) e - sin(t) x,    e ~ N(0, I)

The noise level is tan(t). For white data the velocity is zero, so a network learns only how images
differ from noise (Albergo and Vanden-Eijnden, ICLR 2023; Lu and Song, ICLR 2025).
"""

from collections.abc import Callable, Sequence
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor

Velocity = Callable[[Tensor, float], Tensor]
LOG_NOISE_MEAN, LOG_NOISE_SPREAD = 0.5, 1.3


def times(lowest: float, highest: float, steps: int) -> list[float]:
    """Returns the times from one noise level to another, evenly spaced in log noise."""
    return np.arctan(np.geomspace(lowest, highest, steps + 1)).tolist()


def noised(images: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """A random time for each image, the point on its path there, and the velocity."""
    log_noise = LOG_NOISE_MEAN + LOG_NOISE_SPREAD * torch.randn(len(images), device=images.device)
    time, noise = log_noise.exp().atan(), torch.randn_like(images)
    cos, sin = time.cos().view(-1, 1, 1, 1), time.sin().view(-1, 1, 1, 1)
    return time, cos * images + sin * noise, cos * noise - sin * images


def integrate(velocity: Velocity, state: Tensor, grid: Sequence[float]) -> Tensor:
    """Adams-Bashforth: second order, with one evaluation per step."""
    earlier: tuple[Tensor, float] | None = None
    for start, end in pairwise(grid):
        slope, step = velocity(state, start), end - start
        if earlier:
            state = state + step * (slope + step / (2 * earlier[1]) * (slope - earlier[0]))
        else:
            state = state + step * velocity(state + step / 2 * slope, start + step / 2)
        earlier = slope, step
    return state
