"""A discrete node as v = argmax(logits(pa) + g), with Gumbel noise g.

After Oberst and Sontag (ICML 2019), with the exact posterior of Maddison et al. (NIPS 2014).
"""

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

HIDDEN = 32


class GumbelMax(nn.Module):
    def __init__(self, parents: int, levels: int) -> None:
        super().__init__()
        self.logits = nn.Sequential(
            nn.Linear(parents, HIDDEN), nn.ReLU(), nn.Linear(HIDDEN, levels)
        )

    def loss(self, values: Tensor, parents: Tensor) -> Tensor:
        return cross_entropy(self.logits(parents), values)

    def abduct(self, values: Tensor, parents: Tensor) -> Tensor:
        """A draw of g given that `values` won: the maximum first, then the others below it."""
        logits = self.logits(parents)
        top = _gumbel(logits.logsumexp(dim=1, keepdim=True))
        below = -torch.logaddexp(-top, -_gumbel(logits))
        # The margin keeps rounding from reversing a near tie.
        return below.minimum(top - 1e-9).scatter(1, values[:, None], top) - logits

    def predict(self, noise: Tensor, parents: Tensor) -> Tensor:
        return (self.logits(parents) + noise).argmax(dim=1)


def _gumbel(location: Tensor) -> Tensor:
    return location - torch.empty_like(location).exponential_().log()
