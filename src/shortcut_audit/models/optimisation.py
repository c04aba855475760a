"""The optimiser and schedule that classifiers and generators share."""

import math

import torch
from torch import Tensor, nn

WARM_UP_SHARE = 0.05


class Descent:
    """AdamW with a short linear warm-up and a cosine decay over `steps`."""

    def __init__(self, module: nn.Module, rate: float, decay: float, steps: int) -> None:
        def factor(step: int) -> float:
            warm_up = min(1, (step + 1) / (WARM_UP_SHARE * steps))
            return warm_up * (1 + math.cos(math.pi * step / steps)) / 2

        self._optimiser = torch.optim.AdamW(
            module.parameters(), rate, weight_decay=decay, fused=True
        )
        self._schedule = torch.optim.lr_scheduler.LambdaLR(self._optimiser, factor)

    def step(self, loss: Tensor) -> None:
        self._optimiser.zero_grad()
        loss.backward()
        self._optimiser.step()
        self._schedule.step()
