"""Puts a user's network behind the interface of a classifier."""

from collections import deque
from collections.abc import Callable
from typing import Self

import torch
from torch import Tensor, nn

from shortcut_audit.core.errors import AuditError
from shortcut_audit.data.conditions import Condition
from shortcut_audit.models.classifier import Classifier, Description
from shortcut_audit.models.external.original_size import Transformed
from shortcut_audit.models.external.outputs import TensorAdapter
from shortcut_audit.models.external.transform import Transform
from shortcut_audit.models.layers import LayerInputs


class WrappedClassifier(Classifier):
    adapter: TensorAdapter
    # This advice ends the error message when the network fails.
    cure = "Check its `input`."
    # The user's function from a picture to the network's input.
    transform: Transform | None = None

    def __init__(self, network: nn.Module, description: Description) -> None:
        super().__init__(nn.Identity(), description)
        # The user's weights keep their layout, and so do the inputs until `choose_layout` is run.
        self.network, self.channels_last = network, False

    @property
    def name(self) -> str:
        return self.description.arch

    def train(self, mode: bool = True) -> Self:
        """Leaves the network in evaluation mode. An exported program refuses even `eval()`."""
        return self

    def forward(self, images: Tensor) -> Tensor:
        return self.logits(self.outputs(self.transform(images) if self.transform else images))

    def shown(self, condition: Condition) -> Condition:
        return Transformed.of(condition, self.transform) if self.transform else condition

    def logits(self, outputs: Tensor) -> Tensor:
        return self.adapter.logits(outputs)

    def outputs(self, images: Tensor) -> Tensor:
        return self._in_batches(
            lambda batch: self.adapter.table_in(self.network(batch), len(batch)).float(), images
        )

    def embed(self, images: Tensor) -> Tensor:
        """Returns the input of the network's last layer, or its outputs if no layer is found."""
        return self._in_batches(self._features, images)

    def _in_batches(self, network: Callable[[Tensor], Tensor], images: Tensor) -> Tensor:
        inputs, rows = self._prepared(images), len(images)
        size = self.batch or rows
        padded = inputs[torch.arange(rows + -rows % size).clamp(max=rows - 1)]
        try:
            return torch.cat([network(self._in_layout(b)) for b in padded.split(size)])[:rows]
        except (AuditError, torch.OutOfMemoryError):
            raise
        except Exception as error:  # It is the user's code.
            raise AuditError(
                f"The model {self.name} fails on a batch of the shape "
                f"{list(inputs.shape)}: {str(error).strip().splitlines()[-1:]}. {self.cure}"
            ) from error

    def _prepared(self, images: Tensor) -> Tensor:
        """Converts images in [0, 1], or what the transform made of them, to the network's input."""
        raise NotImplementedError

    def _features(self, inputs: Tensor) -> Tensor:
        layer_inputs = deque[Tensor](maxlen=1)
        with LayerInputs(layer_inputs.append):
            outputs = self.adapter.table_in(self.network(inputs), len(inputs))
        features = (
            layer_inputs[0] if layer_inputs and len(layer_inputs[0]) == len(inputs) else outputs
        )
        return (features if features.ndim == 2 else features.flatten(2).mean(dim=2)).float()
