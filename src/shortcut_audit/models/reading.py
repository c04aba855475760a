"""One pass of a model, which gives all that the audits read of an image."""

from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from shortcut_audit.core.folders import Arrays
from shortcut_audit.data.conditions import Condition
from shortcut_audit.models.activations import Activations
from shortcut_audit.models.classifier import Classifier
from shortcut_audit.models.features import Features, Table
from shortcut_audit.models.feeding import batches_of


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

    def __init__(self, classifier: Classifier) -> None:
        self.classifier = classifier.eval()
        self._activations: Activations | None = None

    @torch.no_grad()
    def __call__(self, condition: Condition, embedded: NDArray[np.intp] | None = None) -> Reading:
        """Only the positions `embedded` keep their embeddings, which would fill the memory."""
        embedded = np.empty(0, np.intp) if embedded is None else embedded
        is_kept, start = torch.from_numpy(np.isin(np.arange(len(condition)), embedded)), 0
        outputs, embeddings, activations = [], [], []
        for batch in batches_of(self.classifier.shown(condition), self.classifier.device):
            self._activations = self._activations or Activations(self.classifier, batch)
            scores, embedding, features = self._activations(batch)
            outputs.append(scores)
            embeddings.append(embedding[is_kept[start : start + len(batch)]])
            activations.append(features)
            start += len(batch)
        kept = torch.cat(embeddings).numpy()[np.searchsorted(np.sort(embedded), embedded)]
        return Reading(torch.cat(outputs), Features.stacked(activations), kept)
