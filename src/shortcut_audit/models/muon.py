"""Muon (Jordan et al., 2024): momentum whose singular values are all brought near 1.

The versions in torch and timm compute in bfloat16, which most CPUs only emulate.
"""

from typing import Any

import torch
from torch import Tensor, nn

MOMENTUM = 0.95
QUINTIC, ITERATIONS = (3.4445, -4.7750, 2.0315), 5
# This factor gives a step the size of AdamW's, so both share a learning rate (Liu et al., 2025).
STEP_SIZE = 0.2
MIN_CHANNELS = 16


class Muon(torch.optim.Optimizer):
    def __init__(self, matrices: list[Tensor], rate: float, decay: float) -> None:
        super().__init__(matrices, {"lr": rate, "decay": decay})

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        (group,) = self.param_groups
        for matrix in (matrix for matrix in group["params"] if matrix.grad is not None):
            if "momentum" not in (state := self.state[matrix]):
                state["momentum"] = torch.zeros_like(matrix)
            nesterov = matrix.grad.lerp(
                state["momentum"].lerp_(matrix.grad, 1 - MOMENTUM), MOMENTUM
            )
            update = orthogonalised(nesterov.flatten(1))
            size = group["lr"] * STEP_SIZE * max(update.shape) ** 0.5
            matrix.mul_(1 - group["lr"] * group["decay"]).sub_(
                update.view(matrix.shape), alpha=size
            )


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
