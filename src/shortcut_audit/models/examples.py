"""Labelled images, and the order in which training draws them."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from shortcut_audit.core.errors import AuditError
from shortcut_audit.data.conditions import Condition, Edit
from shortcut_audit.data.samples import labelled, labels_of


@dataclass(frozen=True)
class Examples:
    condition: Condition
    labels: NDArray[np.intp]
    # Probabilities to learn in place of the labels.
    targets: NDArray[np.float32] | None = None

    @classmethod
    def of(
        cls, samples: pd.DataFrame, split: str, images: NDArray[np.uint8], edit: Edit | None = None
    ) -> "Examples":
        rows = labelled(samples, split)
        if rows.empty:
            raise AuditError(f"No labelled image of this task is in the split {split!r}. Add data.")
        return cls(Condition(images, rows.index.to_numpy(), edit), labels_of(rows))

    def batches(
        self, size: int, balanced: bool, random: np.random.Generator
    ) -> Iterator[NDArray[np.intp]]:
        """Endless full batches. With `balanced`, each pass draws the classes equally often."""
        by_class = [np.flatnonzero(self.labels == label) for label in np.unique(self.labels)]
        share = math.ceil(len(self.labels) / len(by_class))
        waiting = np.empty(0, dtype=np.intp)
        while True:
            drawn = by_class
            if balanced:
                drawn = [np.resize(random.permutation(members), share) for members in by_class]
            waiting = np.concatenate([waiting, random.permutation(np.concatenate(drawn))])
            while len(waiting) >= size:
                yield waiting[:size]
                waiting = waiting[size:]
