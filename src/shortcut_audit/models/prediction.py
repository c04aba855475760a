"""Runs a network over a condition's images. Every prediction takes this path."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from shortcut_audit.core.storage import Arrays, PredictionTables
from shortcut_audit.data.conditions import Condition
from shortcut_audit.models.feeding import batches_of
from shortcut_audit.models.torch_classifier import TorchClassifier


@dataclass(frozen=True)
class Inference:
    """A classifier's predictions and features, under the names of their conditions."""

    predictions: PredictionTables
    features: Arrays


class Filling:
    """Collects a pass's results in one array.

    A list of small results would lie between the batches' large ones, and split the heap. In a
    pass over 15,000 images, that wastes over 2 GB.
    """

    def __init__(self, rows: int) -> None:
        self._rows, self.filled = rows, 0
        self.array: NDArray[Any] = np.empty(0)

    def add(self, block: NDArray[Any]) -> None:
        if not self.filled:
            self.array = np.empty((self._rows, *block.shape[1:]), block.dtype)
        self.array[self.filled : self.filled + len(block)] = block
        self.filled += len(block)


def predict(classifier: TorchClassifier, condition: Condition) -> NDArray[np.float64]:
    """Returns class probabilities, with a row for each sample of the condition."""
    if not len(condition):
        return np.empty((0, len(classifier.description.classes)))
    return classifier.probabilities(raw_outputs(classifier, condition))


def raw_outputs(classifier: TorchClassifier, condition: Condition) -> Tensor:
    return outputs_of(classifier.eval().outputs, classifier.device, classifier.shown(condition))


def features_of(classifier: TorchClassifier, condition: Condition) -> Tensor:
    """Returns the features that the classifier's head receives, with a row for each sample."""
    if not len(condition):
        return torch.empty(0, 0)
    return outputs_of(classifier.eval().embed, classifier.device, classifier.shown(condition))


@torch.no_grad()
def outputs_of(
    network: Callable[..., Tensor], device: torch.device, *conditions: Condition
) -> Tensor:
    """Returns a row of outputs for each sample. The network gets a batch from each condition."""
    feeds = (batches_of(condition, device) for condition in conditions)
    outputs = Filling(len(conditions[0]))
    for batches in zip(*feeds, strict=True):
        outputs.add(network(*batches).float().cpu().numpy())
    return torch.from_numpy(outputs.array)
