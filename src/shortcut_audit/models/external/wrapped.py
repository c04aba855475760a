"""Puts a user's network behind the interface of a classifier."""

from collections.abc import Callable
from typing import Any, Self

import torch
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode

from shortcut_audit.core.errors import AuditError
from shortcut_audit.models.classifier import Classifier
from shortcut_audit.models.external.onnx_network import OnnxNetwork
from shortcut_audit.models.external.outputs import TensorAdapter

# These operators can give scores. Each number is the position of the input among the arguments.
INPUT_POSITIONS = {"addmm": 1, "mm": 0, "convolution": 0, "_convolution": 0}


class WrappedClassifier(Classifier):
    adapter: TensorAdapter
    # The one size of batch that the network takes, if it takes no other.
    batch: int | None = None
    # This advice ends the error message when the network fails.
    cure = "Check its `input`."

    @property
    def name(self) -> str:
        return self.description.arch

    def train(self, mode: bool = True) -> Self:
        """Leaves the network in evaluation mode. An exported program refuses even `eval()`."""
        return self

    def forward(self, images: Tensor) -> Tensor:
        return self.adapter.logits(self.outputs(images))

    def outputs(self, images: Tensor) -> Tensor:
        """Returns the outputs as the model gives them, before they are mapped to classes."""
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
            return torch.cat([network(batch) for batch in padded.split(size)])[:rows]
        except (AuditError, torch.OutOfMemoryError):
            raise
        except Exception as error:  # It is the user's code.
            raise AuditError(
                f"The model {self.name} fails on a batch of the shape "
                f"{list(inputs.shape)}: {str(error).strip().splitlines()[-1:]}. {self.cure}"
            ) from error

    def _prepared(self, images: Tensor) -> Tensor:
        """Converts images in [0, 1] to the network's input."""
        raise NotImplementedError

    def _features(self, inputs: Tensor) -> Tensor:
        with _LayerInputs() as layers:
            outputs = self.adapter.table_in(self.network(inputs), len(inputs))
        layer_inputs = (
            self.network.last_inputs(inputs)
            if isinstance(self.network, OnnxNetwork)
            else layers.last
        )
        features = (
            layer_inputs[0] if layer_inputs and len(layer_inputs[0]) == len(inputs) else outputs
        )
        return (features if features.ndim == 2 else features.flatten(2).mean(dim=2)).float()


class _LayerInputs(TorchDispatchMode):
    """Watches operators, since a scripted or exported program has no modules to hook."""

    def __init__(self) -> None:
        super().__init__()
        self.last: list[Tensor] = []

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if (name := func.overloadpacket.__name__) in INPUT_POSITIONS:
            self.last = [args[INPUT_POSITIONS[name]]]
        return func(*args, **kwargs or {})
