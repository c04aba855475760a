"""Finds a network's last linear layer among its weights, whatever form the network has."""

from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.special import softmax
from torch import Tensor

from shortcut_audit.core.errors import AuditError
from shortcut_audit.core.metrics import Floats
from shortcut_audit.data.conditions import Condition
from shortcut_audit.models.external.wrapped import WrappedClassifier
from shortcut_audit.models.prediction import features_of, predict, raw_outputs
from shortcut_audit.models.torch_classifier import TorchClassifier

# The layer has to reproduce the probabilities within this, which allows for half precision.
TOLERANCE = 0.01


@dataclass(frozen=True)
class Head:
    """A linear layer, with a row of weights and a bias for each class."""

    weights: Floats
    biases: Floats

    def __call__(self, features: NDArray[np.floating]) -> Floats:
        return features @ self.weights.T + self.biases


@dataclass(frozen=True)
class LastLayer:
    # The start of its keys in the network's state dict.
    prefix: str
    # Classes x outputs. It turns the layer's outputs into the classes' logits.
    mapping: np.ndarray
    has_bias: bool

    @classmethod
    def of(cls, classifier: TorchClassifier, few: Condition) -> "LastLayer":
        """Finds the layer that reproduces the model's scores for these images."""
        features, scores = features_of(classifier, few).double().numpy(), predict(classifier, few)
        state = classifier.network.state_dict()
        mappings = _mappings(classifier, few)
        keys = [key for key in state if key.endswith("weight")]
        for prefix in (key.removesuffix("weight") for key in reversed(keys)):
            weight = state[f"{prefix}weight"]
            for mapping in mappings:
                layer = cls(prefix, mapping, f"{prefix}bias" in state)
                shape = mapping.shape[1], features.shape[1]
                if weight.ndim > 1 and weight.flatten(1).shape == shape:
                    reproduced = softmax(layer.read(classifier)(features), axis=1)
                    if np.abs(reproduced - scores).max() < TOLERANCE:
                        return layer
        raise AuditError(
            f"The scores of the model {classifier.description.arch} are not those of one last "
            "linear layer, under a sigmoid or a softmax over the study's classes. A repair needs "
            "that. Give the network without its ensemble, augmentation or rescaling."
        )

    def read(self, classifier: TorchClassifier) -> Head:
        weight, bias = (tensor.cpu().double().numpy() for tensor in self._tensors(classifier))
        return Head(self.mapping @ weight.reshape(len(bias), -1), self.mapping @ bias)

    def write(self, classifier: TorchClassifier, head: Head) -> None:
        """Gives the network this head. The outputs that the study does not use stay as they are."""
        used = np.flatnonzero(self.mapping.any(axis=0))
        # A softmax ignores what all classes share, so only their differences have to be matched.
        inverse = np.linalg.pinv((self.mapping - self.mapping.mean(axis=0))[:, used])
        for tensor, values in zip(self._tensors(classifier), vars(head).values(), strict=True):
            tensor[used] = torch.from_numpy(inverse @ values).to(tensor).view_as(tensor[used])

    def _tensors(self, classifier: TorchClassifier) -> list[Tensor]:
        state = classifier.network.state_dict()
        weight = state[f"{self.prefix}weight"]
        return [weight, state.get(f"{self.prefix}bias", weight.new_zeros(len(weight)))]


def _mappings(classifier: TorchClassifier, few: Condition) -> list[np.ndarray]:
    if not isinstance(classifier, WrappedClassifier):
        return [np.eye(len(classifier.description.classes))]
    count = raw_outputs(classifier, few).shape[1]
    chosen = np.eye(count)[classifier.adapter.columns(count)]
    if len(chosen) > 1:
        return [chosen]
    # One output has a sigmoid of its own or shares a softmax with one other, for either class.
    rests = [0 * chosen, 1 - chosen] if count == 2 else [0 * chosen]
    return [np.r_[rest, chosen][::order] for rest in rests for order in (1, -1)]
