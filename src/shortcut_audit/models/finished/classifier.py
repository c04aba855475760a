"""A finished model behind the interface of a classifier, and the checkpoint that points to it."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils._python_dispatch import TorchDispatchMode

from shortcut_audit.core.errors import AuditError
from shortcut_audit.core.files import sha256
from shortcut_audit.models.classifier import FINISHED, Classifier, Description
from shortcut_audit.models.finished.forms import opened
from shortcut_audit.models.finished.onnx_network import OnnxNetwork
from shortcut_audit.models.finished.outputs import TensorReader
from shortcut_audit.models.finished.sources import made_from
from shortcut_audit.models.tensors import save_tensors
from shortcut_audit.study.finished import Answers, Definition

# The layers that can give scores, with the place of their input among the arguments.
LAYERS = {"addmm": 1, "mm": 0, "convolution": 0, "_convolution": 0}


class FinishedClassifier(Classifier):
    def __init__(
        self, model: Definition, classes: Sequence[str], fetched: Path | None, tasks: bool = False
    ) -> None:
        found = opened(model, fetched)
        given = found.input | model.input.model_dump(exclude_none=True)
        channels = given.get("channels") or max(len(given["mean"]), len(given["std"]))
        scaling = given["size"], channels, given["mean"], given["std"]
        super().__init__(nn.Identity(), Description(model.name, 0, list(classes), *scaling))
        self.network, self.definition, self._batch = found.network, model, found.batch
        self._fetched, self.has_tasks = fetched, tasks
        answers = found.answers | model.part(Answers).model_dump(exclude_none=True)
        self.reader = TensorReader(model.name, Answers(**answers), found.names, classes, tasks)

    def train(self, mode: bool = True) -> "FinishedClassifier":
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

    def untrained(self, seed: int) -> Classifier:
        """In place. A program cannot be initialised again, so each layer's weights are shuffled."""
        generator = torch.Generator().manual_seed(seed)
        for own in (own.data for own in self.parameters() if own.ndim > 1):
            own.copy_(own.flatten()[torch.randperm(own.numel(), generator=generator)].view_as(own))
        return self

    def save(self, path: Path) -> None:
        kept = {
            "model": self.definition.part(Definition).model_dump(mode="json"),
            "classes": self.description.classes,
            "tasks": self.has_tasks,
            "fetched": self._fetched and str(self._fetched),
            "sha256": {str(file): sha256(file) for file in made_from(self.definition)},
        }
        save_tensors({}, {FINISHED: kept}, path)

    @classmethod
    def load(cls, kept: dict[str, Any]) -> "FinishedClassifier":
        for file, digest in kept["sha256"].items():
            if not Path(file).is_file() or sha256(Path(file)) != digest:
                raise AuditError(
                    f"{file} is gone, or has changed since it was checked. Run the study again, "
                    "in the same folder."
                )
        fetched = kept["fetched"] and Path(kept["fetched"])
        return cls(Definition(**kept["model"]), kept["classes"], fetched, kept.get("tasks", False))

    def _in_batches(self, network: Callable[[Tensor], Tensor], images: Tensor) -> Tensor:
        declared, rows = self.definition.input, len(images)
        if declared.order == "bgr":  # `mean` and `std` are in the model's order too.
            images = images.flip(1) if self.description.channels == 3 else images
        given = self.scaled(images)
        given = (given.movedim(1, -1) if declared.layout == "nhwc" else given).contiguous()
        size = self._batch or rows
        filled = given[torch.arange(rows + -rows % size).clamp(max=rows - 1)]
        try:
            return torch.cat([network(batch) for batch in filled.split(size)])[:rows]
        except (AuditError, torch.OutOfMemoryError):
            raise
        except Exception as error:  # It is the user's code.
            raise AuditError(
                f"The model {self.definition.name} fails on a batch of the shape "
                f"{list(given.shape)}: {str(error).strip().splitlines()[-1:]}. Check its `input`."
            ) from error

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
