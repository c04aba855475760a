"""The optimiser and schedule that classifiers and generators share."""

import math
from typing import Any

import torch
from torch import Tensor, nn
from torch.optim.lr_scheduler import LambdaLR, LRScheduler

from shortcut_audit.models.devices import computing_in
from shortcut_audit.models.muon import Muon, hidden_matrices

WARM_UP_SHARE = 0.05
SLOWDOWN = 0.1


class Optimiser:
    """Runs AdamW. If `steps` is given, the rate warms up briefly and then decays as a cosine.

    With `orthogonal`, the hidden layers' matrices take Muon's steps instead, and gradients are
    clipped.
    """

    def __init__(
        self,
        module: nn.Module,
        rate: float,
        decay: float,
        steps: int | None,
        momentum: float = 0.9,
        orthogonal: bool = False,
    ) -> None:
        matrices = hidden_matrices(module) if orthogonal else []
        self._clipped = list(module.parameters()) if orthogonal else []
        muon_parameters = set(matrices)
        adamw_parameters = [
            p for p in module.parameters() if p.requires_grad and p not in muon_parameters
        ]
        self._optimisers: list[torch.optim.Optimizer] = [
            torch.optim.AdamW(
                adamw_parameters, rate, (momentum, 0.999), weight_decay=decay, fused=True
            ),
            *([Muon(matrices, rate, decay)] if matrices else []),
        ]
        self._schedules = [_schedule(optimiser, steps) for optimiser in self._optimisers if steps]
        # The learning rate of the last step.
        self.rate = rate

    def slow_down(self) -> None:
        for optimiser in self._optimisers:
            optimiser.param_groups[0]["lr"] *= SLOWDOWN

    def state_dict(self) -> dict[str, Any]:
        return {"parts": [part.state_dict() for part in self._parts]}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        for part, saved in zip(self._parts, state["parts"], strict=True):
            part.load_state_dict(saved)

    def step(self, loss: Tensor) -> None:
        self.rate = self._optimisers[0].param_groups[0]["lr"]
        with computing_in("full", loss.device):
            for optimiser in self._optimisers:
                optimiser.zero_grad()
            loss.backward()
            if self._clipped:
                nn.utils.clip_grad_norm_(self._clipped, 1)
            for part in self._parts:
                part.step()

    @property
    def _parts(self) -> list[torch.optim.Optimizer | LRScheduler]:
        return [*self._optimisers, *self._schedules]


def _schedule(optimiser: torch.optim.Optimizer, steps: int) -> LRScheduler:
    def factor(done: int) -> float:
        warm_up = min(1, (done + 1) / (WARM_UP_SHARE * steps))
        return warm_up * (1 + math.cos(math.pi * done / steps)) / 2

    return LambdaLR(optimiser, factor)
