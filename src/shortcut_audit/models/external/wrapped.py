"""A network that is not ours, behind the interface of a classifier."""

from collections.abc import Callable
from typing import Any, Self

import torch
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode

from shortcut_audit.core.errors import AuditError
from shortcut_audit.models.classifier import Classifier
from shortcut_audit.models.external.onnx_network import OnnxNetwork
from shortcut_audit.models.external.outputs import TensorAdapter

# The layers that can give scores, with the place of their input among the arguments.
LAYERS = {"addmm": 1, "mm": 0, "convolution": 0, "_convolution": 0}


class WrappedClassifier(Classifier):
    reader: TensorAdapter
    # The one size of batch that the network takes, if it takes no other.
    batch: int | None = None
    # What to check when the network fails.
    cure = "Check its `input`."

    @property
    def name(self) -> str:
        return self.description.arch

    def train(self, mode: bool = True) -> Self:
        """It stays in evaluation mode. An exported program refuses to be told so."""
        return self

    def forward(self, images: Tensor) -> Tensor:
        return self.reader.logits(self.outputs(images))

    def outputs(self, images: Tensor) -> Tensor:
        """As the model gives them."""
        return self._in_batches(
            lambda own: self.reader.table_in(self.network(own), len(own)).float(), images
        )

    def embed(self, images: Tensor) -> Tensor:
        """What its last layer receives. Where none is found, its outputs."""
        return self._in_batches(self._features, images)

    def _in_batches(self, network: Callable[[Tensor], Tensor], images: Tensor) -> Tensor:
        given, rows = self._prepared(images), len(images)
        size = self.batch or rows
        filled = given[torch.arange(rows + -rows % size).clamp(max=rows - 1)]
        try:
            return torch.cat([network(batch) for batch in filled.split(size)])[:rows]
        except (AuditError, torch.OutOfMemoryError):
            raise
        except Exception as error:  # It is the user's code.
            raise AuditError(
                f"The model {self.name} fails on a batch of the shape "
                f"{list(given.shape)}: {str(error).strip().splitlines()[-1:]}. {self.cure}"
            ) from error

    def _prepared(self, images: Tensor) -> Tensor:
        """What the network takes, from images in [0, 1]."""
        raise NotImplementedError

    def _features(self, given: Tensor) -> Tensor:
        with _LayerInputs() as layers:
            outputs = self.reader.table_in(self.network(given), len(given))
        seen = (
            self.network.last_inputs(given)
            if isinstance(self.network, OnnxNetwork)
            else layers.last
        )
        own = seen[0] if seen and len(seen[0]) == len(given) else outputs
        return (own if own.ndim == 2 else own.flatten(2).mean(dim=2)).float()


class _LayerInputs(TorchDispatchMode):
    """Watches operators, since a scripted or exported program has no modules to hook."""

    def __init__(self) -> None:
        super().__init__()
        self.last: list[Tensor] = []

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if (name := func.overloadpacket.__name__) in LAYERS:
            self.last = [args[LAYERS[name]]]
        return func(*args, **kwargs or {})
