"""The optimiser and schedule that classifiers and generators share."""

import math

import torch
from torch import Tensor, nn

WARM_UP_SHARE = 0.05
SLOWDOWN = 0.1


class Descent:
    """AdamW. Over `steps`, if given, the rate warms up briefly and decays as a cosine."""

    def __init__(self, module: nn.Module, rate: float, decay: float, steps: int | None) -> None:
        self._peak, self._steps, self._done = rate, steps, 0
        learning = [parameter for parameter in module.parameters() if parameter.requires_grad]
        self._optimiser = torch.optim.AdamW(learning, rate, weight_decay=decay, fused=True)

    @property
    def rate(self) -> float:
        """That of the last step."""
        return self._optimiser.param_groups[0]["lr"]

    def slow_down(self) -> None:
        self._peak *= SLOWDOWN

    def step(self, loss: Tensor) -> None:
        factor = 1.0
        if self._steps:
            warm_up = min(1, (self._done + 1) / (WARM_UP_SHARE * self._steps))
            factor = warm_up * (1 + math.cos(math.pi * self._done / self._steps)) / 2
        self._optimiser.param_groups[0]["lr"] = self._peak * factor
        self._optimiser.zero_grad()
        loss.backward()
        self._optimiser.step()
        self._done += 1
