"""Labelled images, and the order in which training draws them."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray

from shortcut_audit.core.errors import AuditError
from shortcut_audit.data.conditions import Condition, Edit
from shortcut_audit.data.samples import labelled, labels_of


@dataclass(frozen=True)
class Examples:
    condition: Condition
    labels: NDArray[np.intp]
    # If given, these probabilities are learned in place of the labels.
    targets: NDArray[np.float32] | None = None

    @classmethod
    def of(
        cls, samples: pd.DataFrame, split: str, images: NDArray[np.uint8], edit: Edit | None = None
    ) -> "Examples":
        rows = labelled(samples, split)
        if rows.empty:
            raise AuditError(f"No labelled image of this task is in the split {split!r}. Add data.")
        return cls(Condition(images, rows.index.to_numpy(), edit), labels_of(rows))

    def batches(self, size: int, balanced: bool, random: np.random.Generator) -> "Order":
        return Order(self.labels, size, balanced, random)


class Order(Iterator[NDArray[np.intp]]):
    """Yields full batches forever. With `balanced`, each pass draws the classes equally often."""

    def __init__(
        self, labels: NDArray[np.intp], size: int, balanced: bool, random: np.random.Generator
    ) -> None:
        self._classes = [np.flatnonzero(labels == label) for label in np.unique(labels)]
        self._per_class = math.ceil(len(labels) / len(self._classes)) if balanced else None
        self._size, self._rng, self._waiting = size, random, np.empty(0, dtype=np.intp)

    def __next__(self) -> NDArray[np.intp]:
        while len(self._waiting) < self._size:
            drawn, shuffled = self._classes, self._rng.permutation
            if self._per_class:
                drawn = [np.resize(shuffled(members), self._per_class) for members in drawn]
            self._waiting = np.concatenate([self._waiting, shuffled(np.concatenate(drawn))])
        batch, self._waiting = self._waiting[: self._size], self._waiting[self._size :]
        return batch

    def state_dict(self) -> dict[str, Any]:
        return {"waiting": torch.tensor(self._waiting)}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._waiting = state["waiting"].numpy()
