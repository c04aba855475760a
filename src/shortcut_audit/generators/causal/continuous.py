"""A continuous node as v = f(u; pa), a conditional normalising flow with Gaussian noise u.

A value is mapped to its noise by a logit if the node has a range, a standard score, an affine map
and a monotonic spline (Durkan et al., NeurIPS 2019). The parents set the last two.
"""

import torch
from torch import Tensor, nn
from zuko.distributions import DiagNormal
from zuko.flows import ElementWiseTransform, Flow, UnconditionalDistribution
from zuko.transforms import MonotonicRQSTransform

HIDDEN, KNOTS = 32, 8
# A value on a bound of its range would have an infinite logit.
EDGE = 1e-4


class ConditionalFlow(nn.Module):
    moments: Tensor

    def __init__(self, parents: int, bounds: tuple[float, float] | None) -> None:
        super().__init__()
        spline = {"univariate": MonotonicRQSTransform, "shapes": [[KNOTS], [KNOTS], [KNOTS - 1]]}
        stages = [
            ElementWiseTransform(1, parents, hidden_features=[HIDDEN], **options)
            for options in ({}, spline)
        ]
        for stage in stages:  # Both start as the identity.
            for parameter in stage.hyper[-1].parameters():
                nn.init.zeros_(parameter)
        base = UnconditionalDistribution(DiagNormal, torch.zeros(1), torch.ones(1), buffer=True)
        self.flow, self.bounds = Flow(stages, base), bounds
        self.register_buffer("moments", torch.tensor([0.0, 1.0]))

    def standardise_on(self, values: Tensor) -> None:
        free = self._unbounded(values)
        self.moments = torch.stack([free.mean(), free.std().nan_to_num().clamp(min=1e-9)])

    def loss(self, values: Tensor, parents: Tensor) -> Tensor:
        """The negative log-likelihood, up to a term that no parameter moves."""
        return -self.flow(parents).log_prob(self._scores(values)).mean()

    def abduct(self, values: Tensor, parents: Tensor) -> Tensor:
        return self.flow(parents).transform(self._scores(values))

    def predict(self, noise: Tensor, parents: Tensor) -> Tensor:
        free = self.flow(parents).transform.inv(noise)[:, 0] * self.moments[1] + self.moments[0]
        if not self.bounds:
            return free
        low, high = self.bounds
        return (low + (high - low) * (free.sigmoid() - EDGE) / (1 - 2 * EDGE)).clamp(low, high)

    def _scores(self, values: Tensor) -> Tensor:
        return ((self._unbounded(values) - self.moments[0]) / self.moments[1])[:, None]

    def _unbounded(self, values: Tensor) -> Tensor:
        if not self.bounds:
            return values
        low, high = self.bounds
        return (EDGE + (1 - 2 * EDGE) * (values - low) / (high - low)).logit()
