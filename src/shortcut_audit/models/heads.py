"""Many linear heads on stored features, trained together as one batched product."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.functional import cross_entropy, pad

from shortcut_audit.models.config import Training

# The stored features are scaled and moved to the device in blocks, which bounds the memory.
ROWS_PER_BLOCK = 4096


@dataclass(frozen=True)
class Head:
    seed: int
    training: Training
    rows: NDArray[np.intp]
    labels: NDArray[np.intp]
    feature_share: float


class StandardisedFeatures:
    """Gives stored rows, standardised by the `training` rows, with a 1 appended for the bias."""

    def __init__(
        self, stored: NDArray[np.float32], training: NDArray[np.intp], device: torch.device
    ) -> None:
        sample = stored[training[:: max(1, len(training) // (4 * ROWS_PER_BLOCK))]]
        self._stored, self._mean, self.device = stored, sample.mean(axis=0), device
        # A feature that is all but constant in the source must not explode in the target.
        self._std = np.maximum(std := sample.std(axis=0), 0.1 * std.mean() + 1e-12)
        self.width = stored.shape[1] + 1

    def __getitem__(self, rows: NDArray[np.intp]) -> Tensor:
        scaled = torch.from_numpy((self._stored[rows] - self._mean) / self._std)
        return pad(scaled.to(self.device), [0, 1], value=1)


def head_epochs(
    features: StandardisedFeatures, heads: Sequence[Head], classes: int
) -> Iterator[Tensor]:
    """Yields the weights, heads x features x classes, after each epoch.

    The heads share a schedule. Each head has its own batches and its own AdamW, so no head depends
    on the heads that are trained beside it.
    """
    schedule, device = heads[0].training, features.device
    rngs = [np.random.default_rng(head.seed) for head in heads]
    shares = np.array([[head.feature_share] for head in heads])
    feature_mask = np.array([rng.random(features.width) for rng in rngs]) < shares
    feature_mask[:, -1] = True
    rates, decays = (
        torch.tensor([getattr(head.training, name) for head in heads], device=device).view(-1, 1, 1)
        for name in ("learning_rate", "weight_decay")
    )
    # Adam has one step size for all heads, so each head's rate is a factor on its weights.
    factors = rates * torch.from_numpy(feature_mask).to(device)[..., None]
    unscaled = torch.zeros(len(heads), features.width, classes, device=device, requires_grad=True)
    optimiser = torch.optim.Adam([unscaled], 1, eps=1e-14, fused=True)
    for _ in range(schedule.epochs):
        for _ in range(schedule.steps_per_epoch or 1):
            picks = [
                rng.integers(len(head.rows), size=schedule.batch_size)
                for head, rng in zip(heads, rngs, strict=True)
            ]
            drawn = [
                (head.rows[at], head.labels[at]) for head, at in zip(heads, picks, strict=True)
            ]
            rows, labels = map(np.array, zip(*drawn, strict=True))
            logits = features[rows] @ (factors * unscaled)
            targets = torch.tensor(labels, device=device).flatten()
            optimiser.zero_grad()
            cross_entropy(logits.flatten(0, 1), targets, reduction="sum").backward()
            unscaled.data *= 1 - rates * decays
            optimiser.step()
        yield factors * unscaled.detach()


def head_probabilities(
    features: StandardisedFeatures, weights: Tensor, rows: NDArray[np.intp]
) -> NDArray[np.float32]:
    """Maps weights, ... x features x classes, to probabilities, ... x rows x classes."""
    starts = range(0, len(rows), ROWS_PER_BLOCK)
    blocks = (features[rows[start : start + ROWS_PER_BLOCK]] for start in starts)
    logits = (torch.einsum("rf,...fc->...rc", block, weights) for block in blocks)
    return np.concatenate([block.softmax(dim=-1).cpu().numpy() for block in logits], axis=-2)
