"""The cone projection of Augustin et al. (NeurIPS 2022)."""

import math

import torch
from torch import Tensor

from shortcut_audit.models.attack import lengths, unit

# Below this sine, the component orthogonal to the axis is rounding error.
PARALLEL = 1e-5


def within_cone(robust: Tensor, subject: Tensor, degrees: float) -> Tensor:
    """Returns each row's unit direction nearest to `robust` within `degrees` of `subject`.

    A robust gradient that is zero or opposite favours no side, so the subject's direction is kept.
    Where the subject has no gradient, the result is zero: the guide alone explains nothing.
    """
    axis, preferred, angle = unit(subject), unit(robust), math.radians(degrees)
    cosine = (axis * preferred).sum(dim=list(range(1, axis.ndim)), keepdim=True)
    orthogonal = preferred - cosine * axis
    edge = math.cos(angle) * axis + math.sin(angle) * unit(orthogonal)
    outside = torch.where(lengths(orthogonal) > PARALLEL, edge, axis)
    return torch.where(cosine >= math.cos(angle), preferred, outside) * lengths(axis)
