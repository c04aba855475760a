"""Many linear heads on stored features, trained together as one batched product."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.functional import cross_entropy, pad

from shortcut_audit.models.config import Training

BLOCK = 4096


@dataclass(frozen=True)
class Head:
    seed: int
    training: Training
    rows: NDArray[np.intp]
    labels: NDArray[np.intp]
    feature_share: float


class Features:
    """Rows of a stored array, standardised as the `training` rows are, with a 1 for the bias."""

    def __init__(
        self, stored: NDArray[np.float32], training: NDArray[np.intp], device: torch.device
    ) -> None:
        sample = stored[training[:: max(1, len(training) // (4 * BLOCK))]]
        self._stored, self._mean, self.device = stored, sample.mean(axis=0), device
        # A feature that is all but constant in the source must not explode in the target.
        self._spread = np.maximum(spread := sample.std(axis=0), 0.1 * spread.mean() + 1e-12)
        self.width = stored.shape[1] + 1

    def __getitem__(self, rows: NDArray[np.intp]) -> Tensor:
        scaled = torch.from_numpy((self._stored[rows] - self._mean) / self._spread)
        return pad(scaled.to(self.device), [0, 1], value=1)


def head_epochs(features: Features, heads: Sequence[Head], classes: int) -> Iterator[Tensor]:
    """The weights, heads x features x classes, after each epoch. The heads share a schedule.

    Each has its own batches and its own AdamW, so none depends on those trained beside it.
    """
    schedule, device = heads[0].training, features.device
    sources = [np.random.default_rng(head.seed) for head in heads]
    shares = np.array([[head.feature_share] for head in heads])
    seen = np.array([source.random(features.width) for source in sources]) < shares
    seen[:, -1] = True
    rates, decays = (
        torch.tensor([getattr(head.training, name) for head in heads], device=device).view(-1, 1, 1)
        for name in ("learning_rate", "weight_decay")
    )
    # Adam's steps have one size for all, so each head's rate is a factor on its weights.
    factors = rates * torch.from_numpy(seen).to(device)[..., None]
    unscaled = torch.zeros(len(heads), features.width, classes, device=device, requires_grad=True)
    optimiser = torch.optim.Adam([unscaled], 1, eps=1e-14, fused=True)
    for _ in range(schedule.epochs):
        for _ in range(schedule.steps_per_epoch or 1):
            drawn = [
                (head, source.integers(len(head.rows), size=schedule.batch_size))
                for head, source in zip(heads, sources, strict=True)
            ]
            logits = features[np.array([head.rows[at] for head, at in drawn])] @ (
                factors * unscaled
            )
            labels = torch.tensor(np.array([head.labels[at] for head, at in drawn]), device=device)
            optimiser.zero_grad()
            cross_entropy(logits.flatten(0, 1), labels.flatten(), reduction="sum").backward()
            unscaled.data *= 1 - rates * decays
            optimiser.step()
        yield factors * unscaled.detach()


def head_probabilities(
    features: Features, weights: Tensor, rows: NDArray[np.intp]
) -> NDArray[np.float32]:
    """From ... x features x classes to ... x rows x classes."""
    blocks = (features[rows[start : start + BLOCK]] for start in range(0, len(rows), BLOCK))
    logits = (torch.einsum("rf,...fc->...rc", block, weights) for block in blocks)
    return np.concatenate([own.softmax(dim=-1).cpu().numpy() for own in logits], axis=-2)
