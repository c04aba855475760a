"""Puts a user's network behind the interface of a classifier."""

from collections.abc import Callable
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from shortcut_audit.core.errors import AuditError
from shortcut_audit.data.conditions import Condition
from shortcut_audit.models.activations import Activations
from shortcut_audit.models.cases.cases import Cases
from shortcut_audit.models.classifier import Description
from shortcut_audit.models.external.outputs import TensorAdapter
from shortcut_audit.models.external.transform import Transform, Transformed
from shortcut_audit.models.torch_classifier import TorchClassifier


class NetworkError(AuditError):
    """A user's network has raised an error."""


class WrappedClassifier(TorchClassifier):
    adapter: TensorAdapter
    # This advice ends the error message when the network fails.
    cure = "Check its `input`."
    # The user's function from a picture to the network's input.
    transform: Transform | None = None

    def __init__(self, description: Description) -> None:
        """A subclass sets `network` afterwards, so that the user's weights keep their layout."""
        super().__init__(nn.Identity(), description)
        # The inputs keep theirs too, until `choose_layout` is run.
        self.channels_last = False
        self._activations: Activations | None = None
        # The cases are opened only when they are needed, since a checkpoint loads without them.
        self.open_cases: Callable[[], Cases | None] = lambda: None

    @property
    def cases(self) -> Cases | None:
        return self.open_cases()

    @property
    def name(self) -> str:
        return self.description.arch

    def train(self, mode: bool = True) -> Self:
        """Leaves the network in evaluation mode. An exported program refuses even `eval()`."""
        return self

    def forward(self, images: Tensor) -> Tensor:
        return self.logits(self.outputs(self.transform(images) if self.transform else images))

    def shown(self, condition: Condition) -> Condition:
        if self.cases:
            return self.cases.shown(condition)
        pictures = self._originals_of(condition)
        if not self.transform and pictures is None:
            return condition
        given = condition.images, condition.rows, condition.edit
        return Transformed(*given, self.transform, pictures)

    def logits(self, outputs: Tensor) -> Tensor:
        return self.adapter.logits(outputs)

    def probabilities(self, outputs: Tensor) -> NDArray[np.float64]:
        return self.adapter.probabilities(outputs.numpy()).astype(np.float64)

    def embed(self, images: Tensor) -> Tensor:
        """Returns the input of the network's last layer, or its outputs if no layer is found."""
        self._activations = self._activations or Activations(self, images)
        return self._activations(images)[1]

    def outputs(self, images: Tensor) -> Tensor:
        inputs, rows = self._prepared(images), len(images)
        size = self.batch or rows
        padded = inputs[torch.arange(rows + -rows % size).clamp(max=rows - 1)]
        try:
            batches = map(self._in_layout, padded.split(size))
            answers = (self.network(*self._arguments(batch)) for batch in batches)
            outputs = torch.cat([self.adapter.table_in(own, size) for own in answers])[:rows]
        except (AuditError, torch.OutOfMemoryError):
            raise
        except Exception as error:  # It is the user's code.
            shapes = " and ".join(str(list(own.shape)) for own in self._arguments(inputs))
            raise NetworkError(
                f"The model {self.name!r} fails on a batch of the shape "
                f"{shapes}: {str(error).strip().splitlines()[-1:]}. {self.cure}"
            ) from error
        if not outputs.isfinite().all():
            raise AuditError(
                f"Some outputs of the model {self.name!r} are not numbers. {self.cure}"
            )
        return outputs.float()

    def _originals_of(self, condition: Condition) -> Any:
        """Returns the pictures that the model gets in place of the condition's squares, if any."""
        raise NotImplementedError

    def _arguments(self, batch: Tensor) -> list[Tensor]:
        return self.cases.arguments(batch) if self.cases else [batch]

    def _prepared(self, images: Tensor) -> Tensor:
        """Converts images in [0, 1], or what the transform made of them, to the network's input."""
        return images.to(self._first_weight.dtype if images.is_floating_point() else None)

    @property
    def _first_weight(self) -> Tensor:
        """It shows the network's device and precision."""
        return next((own for own in self.module.parameters() if own.is_floating_point()), self.mean)
