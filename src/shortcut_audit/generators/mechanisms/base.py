"""The interface of an image mechanism x = f(u; pa) in a deep structural causal model.

After Pawlowski, Castro and Glocker (NeurIPS 2020). Images are N x C x H x W in [0, 1], and parents
are rows of codes, in which each attribute has a slot that is zero where its value is unknown.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass

from torch import Tensor, nn

from shortcut_audit.generators.config import InferenceSettings
from shortcut_audit.models.checkpointer import Checkpointer
from shortcut_audit.models.optimisation import Optimiser

Batches = Iterator[tuple[Tensor, Tensor]]
WEIGHT_DECAY = 0.01


@dataclass(frozen=True)
class Shape:
    channels: int
    size: int
    # Each parent, with the width of its slot.
    slots: dict[str, int]

    @property
    def parents(self) -> int:
        return sum(self.slots.values())


@dataclass(frozen=True)
class Noise:
    """Everything about an image that its parents do not explain."""

    latents: list[Tensor]
    # What the latents leave out of each pixel, in units of the decoder's spread.
    residual: Tensor | float
    parents: Tensor


class Mechanism(nn.Module, ABC):
    def __init__(self, shape: Shape) -> None:
        super().__init__()
        self.shape, self.inference = shape, InferenceSettings()

    @abstractmethod
    def encode(self, images: Tensor, parents: Tensor) -> list[Tensor]:
        """Returns the latents, without any random draw."""

    @abstractmethod
    def decode(
        self, latents: list[Tensor], parents: Tensor, factual: Tensor
    ) -> tuple[Tensor, Tensor | float]:
        """Returns each pixel's mean and spread under `parents`, from the latents of `factual`."""

    @abstractmethod
    def loss(self, images: Tensor, parents: Tensor) -> Tensor:
        """Returns a positive number that says how badly real images are modelled."""

    def abduct(self, images: Tensor, parents: Tensor) -> Noise:
        latents = self.encode(images, parents)
        if not self.inference.temperature:
            return Noise(latents, 0, parents)
        mean, spread = self.decode(latents, parents, parents)
        return Noise(latents, (images - mean) / spread, parents)

    def predict(self, noise: Noise, parents: Tensor) -> Tensor:
        """At temperature 1 the factual parents return the image, however poor the decoder is."""
        mean, spread = self.decode(noise.latents, parents, noise.parents)
        return (mean + self.inference.temperature * spread * noise.residual).clamp(0, 1)

    def fit(
        self, batches: Batches, steps: int, rate: float, checkpointer: Checkpointer
    ) -> Iterator[Tensor]:
        """Trains in place, and yields each step's loss."""
        optimiser = Optimiser(self, rate, WEIGHT_DECAY, steps, orthogonal=True)
        checkpointer.follow("optimiser", optimiser)
        for _ in checkpointer.steps("training steps", steps):
            optimiser.step(loss := self.loss(*next(batches)))
            yield loss
