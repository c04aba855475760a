"""Projected gradient ascent in an L2 ball (Madry et al., ICLR 2018)."""

from collections.abc import Callable

import torch
from torch import Tensor

# All steps together can cross the ball and a little more.
REACH = 2.5


def unit(batch: Tensor) -> Tensor:
    """Each row at length 1. A row of zeros stays so."""
    # Squares of a tiny gradient would underflow.
    scaled = batch / _each(batch.flatten(1).abs().amax(dim=1), batch).clamp(min=1e-37)
    return scaled / lengths(scaled).clamp(min=1)


def lengths(batch: Tensor) -> Tensor:
    return _each(batch.flatten(1).norm(dim=1), batch)


def attacked(
    loss_of: Callable[[Tensor], Tensor], images: Tensor, radius: float, steps: int
) -> Tensor:
    """Images within `radius` of the given ones, at which the loss is high."""
    moved = images
    for _ in range(steps):
        moved = moved.detach().requires_grad_()
        (slope,) = torch.autograd.grad(loss_of(moved), moved)
        change = moved.detach() - images + REACH * radius / steps * unit(slope)
        moved = (images + change * (radius / lengths(change).clamp(min=radius))).clamp(0, 1)
    return moved


def _each(values: Tensor, batch: Tensor) -> Tensor:
    return values.view(-1, *[1] * (batch.ndim - 1))
