"""Projected gradient ascent in an L2 ball (Madry et al., ICLR 2018)."""

from collections.abc import Callable

import torch
from torch import Tensor

# The steps add up to this many radii, so they can cross the ball and a little more.
PATH_LENGTH = 2.5


def unit(batch: Tensor) -> Tensor:
    """Scales each row to length 1. A row of zeros stays zero."""
    # Squares of a tiny gradient would underflow.
    peaks = batch.abs().amax(dim=tuple(range(1, batch.ndim)), keepdim=True)
    scaled = batch / peaks.clamp(min=1e-37)
    return scaled / lengths(scaled).clamp(min=1)


def lengths(batch: Tensor) -> Tensor:
    return batch.flatten(1).norm(dim=1).view(-1, *[1] * (batch.ndim - 1))


def attacked(
    loss_of: Callable[[Tensor], Tensor], images: Tensor, radius: float, steps: int
) -> Tensor:
    """Returns adversarial images: they lie within `radius` of `images`, and have a high loss."""
    adversarial = images
    for _ in range(steps):
        adversarial = adversarial.detach().requires_grad_()
        (gradient,) = torch.autograd.grad(loss_of(adversarial), adversarial)
        delta = adversarial.detach() - images + PATH_LENGTH * radius / steps * unit(gradient)
        adversarial = (images + delta * (radius / lengths(delta).clamp(min=radius))).clamp(0, 1)
    return adversarial
