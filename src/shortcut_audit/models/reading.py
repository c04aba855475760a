"""One pass of a model, which gives all that the audits read of an image."""

from dataclasses import dataclass, fields

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from shortcut_audit.core.storage import Arrays
from shortcut_audit.data.conditions import Condition
from shortcut_audit.models.activations import Activations
from shortcut_audit.models.classifier import TorchClassifier
from shortcut_audit.models.features import Features, Table
from shortcut_audit.models.feeding import batches_of
from shortcut_audit.models.filling import Filling


@dataclass(frozen=True)
class Reading:
    # As the model gives them, before they are mapped to classes.
    outputs: Tensor
    activations: Features
    # What the last layer receives, for the rows that were asked for.
    embeddings: Table

    @classmethod
    def of(cls, arrays: Arrays) -> "Reading":
        activations = Features(*(arrays[name] for name in ("means", "peaks", "places")))
        return cls(torch.tensor(arrays["outputs"]), activations, arrays["embeddings"])

    @property
    def arrays(self) -> Arrays:
        own = {"outputs": self.outputs.numpy(), "embeddings": self.embeddings}
        return own | vars(self.activations)


class Reader:
    """Every call reads the same layers, so that edited images compare with real ones."""

    def __init__(self, classifier: TorchClassifier) -> None:
        self.classifier = classifier.eval()
        self._activations: Activations | None = None

    @torch.no_grad()
    def __call__(self, condition: Condition, embedded: NDArray[np.intp] | None = None) -> Reading:
        """Only the positions `embedded` keep their embeddings, which would fill the memory."""
        embedded = np.empty(0, np.intp) if embedded is None else embedded
        is_kept, embeddings = np.isin(np.arange(len(condition)), embedded), Filling(len(embedded))
        outputs, *activations = (Filling(len(condition)) for _ in range(1 + len(fields(Features))))
        for batch in batches_of(self.classifier.shown(condition), self.classifier.device):
            self._activations = self._activations or Activations(self.classifier, batch)
            scores, embedding, features = self._activations(batch)
            embeddings.add(embedding.numpy()[is_kept[outputs.filled :][: len(batch)]])
            outputs.add(scores.numpy())
            for filling, block in zip(activations, vars(features).values(), strict=True):
                filling.add(block)
        kept = embeddings.array[np.searchsorted(np.sort(embedded), embedded)]
        layers = Features(*(filling.array for filling in activations))
        return Reading(torch.from_numpy(outputs.array), layers, kept)
