"""Conditional flow matching (Lipman et al., ICLR 2023) as an image mechanism.

Abduction follows the flow from the image to its noise under the factual parents, and prediction
follows it back under the new ones. Only attributes that changed are guided, each by its own weight:

    v = v(pa*) + sum over changed g of (w_g - 1) (v(pa*) - v(pa* with g unknown))

So a null edit is unguided, and nothing amplifies an attribute that was left alone.
"""

from functools import partial

import torch
from torch import Tensor

from shortcut_audit.generators.config import Flow
from shortcut_audit.generators.mechanisms.base import Mechanism, Shape
from shortcut_audit.generators.mechanisms.layers import centred
from shortcut_audit.generators.mechanisms.paths import integrate, noised, times
from shortcut_audit.generators.mechanisms.unet import UNet

HIDDEN_SHARE = 0.1


class FlowMatching(Mechanism):
    members: Tensor

    def __init__(self, shape: Shape, settings: Flow) -> None:
        super().__init__(shape)
        self.network = UNet(shape.channels, shape.size, shape.parents, settings.width)
        widths = torch.tensor(list(shape.slots.values()), dtype=torch.long)
        # This matrix of attributes x columns of the code is 1 in each attribute's slot.
        members = torch.eye(len(widths)).repeat_interleave(widths, dim=1)
        self.register_buffer("members", members, persistent=False)

    def loss(self, images: Tensor, parents: Tensor) -> Tensor:
        time, state, velocity = noised(centred(images))
        shown = torch.rand(len(images), len(self.members), device=images.device) >= HIDDEN_SHARE
        estimate = self.network(state, time.tan().log(), parents * (shown.float() @ self.members))
        return (estimate - velocity).square().mean()

    @torch.no_grad()  # Fine-tuning follows one way only, at half the cost.
    def encode(self, images: Tensor, parents: Tensor) -> list[Tensor]:
        velocity = partial(self._velocity, parents=parents)
        return [integrate(velocity, centred(images), self._times)]

    def decode(
        self, latents: list[Tensor], parents: Tensor, factual: Tensor
    ) -> tuple[Tensor, float]:
        guidance = self.drawing.guidance
        weights = [
            guidance.get(n, 1) if isinstance(guidance, dict) else guidance for n in self.shape.slots
        ]
        changed = (parents != factual).float() @ self.members.T > 0
        pushes = changed * (parents.new_tensor(weights) - 1)
        velocity = partial(self._guided, parents=parents, pushes=pushes)
        return integrate(velocity, latents[0], self._times[::-1]) / 4 + 0.5, 1

    @property
    def _times(self) -> list[float]:
        return times(*self.drawing.noise_levels, self.drawing.solver_steps)

    def _velocity(self, state: Tensor, time: float, parents: Tensor) -> Tensor:
        return self.network(state, state.new_full([len(state)], time).tan().log(), parents)

    def _guided(self, state: Tensor, time: float, parents: Tensor, pushes: Tensor) -> Tensor:
        plain = self._velocity(state, time, parents)
        rows, slots = pushes.nonzero(as_tuple=True)
        if not len(rows):
            return plain
        unconditional = self._velocity(state[rows], time, parents[rows] * (1 - self.members[slots]))
        return plain.index_add(
            0, rows, pushes[rows, slots].view(-1, 1, 1, 1) * (plain[rows] - unconditional)
        )
