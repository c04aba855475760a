"""The optimiser and schedule that classifiers and generators share."""

import math
from typing import Any

import torch
from torch import Tensor, nn

from shortcut_audit.models.devices import computing_in
from shortcut_audit.models.muon import Muon, hidden_matrices

WARM_UP_SHARE = 0.05
SLOWDOWN = 0.1


class Optimiser:
    """AdamW. Over `steps`, if given, the rate warms up briefly and decays as a cosine.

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
        self._peak, self._steps, self._done = rate, steps, 0
        matrices = hidden_matrices(module) if orthogonal else []
        self._clipped = list(module.parameters()) if orthogonal else []
        taken = set(matrices)
        others = [p for p in module.parameters() if p.requires_grad and p not in taken]
        self._optimisers: list[torch.optim.Optimizer] = [
            torch.optim.AdamW(others, rate, (momentum, 0.999), weight_decay=decay, fused=True),
            *([Muon(matrices, rate, decay)] if matrices else []),
        ]

    @property
    def rate(self) -> float:
        """That of the last step."""
        return self._optimisers[0].param_groups[0]["lr"]

    def slow_down(self) -> None:
        self._peak *= SLOWDOWN

    def state_dict(self) -> dict[str, Any]:
        optimisers = [optimiser.state_dict() for optimiser in self._optimisers]
        return {"peak": self._peak, "done": self._done, "optimisers": optimisers}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._peak, self._done = state["peak"], state["done"]
        for optimiser, own in zip(self._optimisers, state["optimisers"], strict=True):
            optimiser.load_state_dict(own)

    def step(self, loss: Tensor) -> None:
        with computing_in("full", loss.device):
            self._step(loss)

    def _step(self, loss: Tensor) -> None:
        factor = 1.0
        if self._steps:
            warm_up = min(1, (self._done + 1) / (WARM_UP_SHARE * self._steps))
            factor = warm_up * (1 + math.cos(math.pi * self._done / self._steps)) / 2
        for optimiser in self._optimisers:
            optimiser.param_groups[0]["lr"] = self._peak * factor
            optimiser.zero_grad()
        loss.backward()
        if self._clipped:
            nn.utils.clip_grad_norm_(self._clipped, 1, foreach=True)
        for optimiser in self._optimisers:
            optimiser.step()
        self._done += 1
