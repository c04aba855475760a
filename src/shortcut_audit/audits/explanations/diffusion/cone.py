"""The cone projection of Augustin et al. (NeurIPS 2022)."""

import math

import torch
from torch import Tensor

from shortcut_audit.models.attack import lengths, unit

# Below this sine, what is left across the axis is rounding error.
PARALLEL = 1e-5


def within_cone(robust: Tensor, subject: Tensor, degrees: float) -> Tensor:
    """For each row, the direction nearest to `robust` within this angle of `subject`, at length 1.

    A robust gradient that is zero or opposite favours no side, and leaves the subject's own. Where
    the subject has no gradient, the result is zero: the guide alone explains nothing.
    """
    axis, wish, angle = unit(subject), unit(robust), math.radians(degrees)
    cosine = (axis * wish).sum(dim=list(range(1, axis.ndim)), keepdim=True)
    across = wish - cosine * axis
    edge = math.cos(angle) * axis + math.sin(angle) * unit(across)
    outside = torch.where(lengths(across) > PARALLEL, edge, axis)
    return torch.where(cosine >= math.cos(angle), wish, outside) * lengths(axis)
