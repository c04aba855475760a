"""The optimisers and the schedule that classifiers and generators share."""

import math
from typing import Any

import torch
from torch import Tensor, nn
from torch.optim.lr_scheduler import LambdaLR, LRScheduler

from shortcut_audit.models.devices import computing_in

# Adam's first steps are erratic, so the rate rises over this share of all steps.
WARM_UP_SHARE = 0.05
# A plateau multiplies the rate by this, as in torch's ReduceLROnPlateau.
SLOWDOWN = 0.1
# Muon's momentum, and the coefficients and rounds of its iteration, are those of its authors.
MOMENTUM = 0.95
QUINTIC = (3.4445, -4.7750, 2.0315)
ITERATIONS = 5
# This factor gives a step the size of AdamW's, so both share a learning rate (Liu et al., 2025).
STEP_SIZE = 0.2
# A narrower convolution is an input or output layer, which Muon is not meant for.
MIN_CHANNELS = 16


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


class Muon(torch.optim.Optimizer):
    """Steps along the momentum, with its singular values brought near 1 (Jordan et al., 2024).

    The versions in torch and timm compute in bfloat16, which most CPUs only emulate.
    """

    def __init__(self, matrices: list[Tensor], rate: float, decay: float) -> None:
        super().__init__(matrices, {"lr": rate, "decay": decay})

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        (group,) = self.param_groups
        for matrix in (matrix for matrix in group["params"] if matrix.grad is not None):
            if "momentum" not in (state := self.state[matrix]):
                state["momentum"] = torch.zeros_like(matrix)
            momentum = state["momentum"].lerp_(matrix.grad, 1 - MOMENTUM)
            update = orthogonalised(matrix.grad.lerp(momentum, MOMENTUM).flatten(1))
            size = group["lr"] * STEP_SIZE * max(update.shape) ** 0.5
            matrix.mul_(1 - group["lr"] * group["decay"])
            matrix.sub_(update.view(matrix.shape), alpha=size)


def orthogonalised(matrix: Tensor) -> Tensor:
    """Applies Newton-Schulz iteration, which leaves singular values between about 0.7 and 1.2."""
    if len(matrix) > matrix.shape[1]:
        return orthogonalised(matrix.T).T.contiguous()
    (a, b, c), matrix = QUINTIC, matrix / (matrix.norm() + 1e-12)
    for _ in range(ITERATIONS):
        gram = matrix @ matrix.T
        matrix = torch.addmm(matrix, torch.addmm(gram, gram, gram, beta=b, alpha=c), matrix, beta=a)
    return matrix


def hidden_matrices(module: nn.Module) -> list[Tensor]:
    """Returns the weights of the convolutions that have many input and output channels.

    Dense layers are left out: orthogonalising their weights would cost more than their pass.
    """
    weights = [layer.weight for layer in module.modules() if isinstance(layer, nn.Conv2d)]
    return [w for w in weights if w.requires_grad and min(w.shape[:2]) >= MIN_CHANNELS]
