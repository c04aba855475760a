"""A torch module or any callable, behind the interface of a classifier. It is never changed."""

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, Literal

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.modules.module import register_module_forward_pre_hook

from shortcut_audit.core.errors import AuditError
from shortcut_audit.core.tasks import SUM_TOLERANCE
from shortcut_audit.data.conditions import Condition, to_float
from shortcut_audit.models.classifier import Description
from shortcut_audit.models.devices import CPU, exact_arithmetic
from shortcut_audit.models.external.adapter import LARGEST_LOGIT
from shortcut_audit.models.external.batches import choose_batch_size
from shortcut_audit.models.external.config import OutputSpec
from shortcut_audit.models.external.outputs import TensorAdapter
from shortcut_audit.models.external.transform import Transform, at_original_size
from shortcut_audit.models.external.wrapped import WrappedClassifier
from shortcut_audit.models.live.images import Images, Squares, Transformation
from shortcut_audit.models.prediction import raw_outputs

Output = Literal["logits", "probabilities"]
TRIED_IMAGES = 8


class LiveClassifier(WrappedClassifier):
    cure = "Check the images' size and channels, and the `transform` and `device`."

    def __init__(
        self, name: str, model: Callable[..., Any], images: Images, transform: Transformation | None
    ) -> None:
        super().__init__(Description(name, 0, [], 0, 0, [0], [1]))
        self.network = _Unregistered(model)
        self.adapter = TensorAdapter(name, OutputSpec(), [], [])
        self._images = images
        self._transforms = {n: Transform(transform, n) for n in (1, 3) if transform}
        weights = model.parameters() if isinstance(model, nn.Module) else []
        first = next((tensor for tensor in weights if tensor.is_floating_point()), self.mean)
        self._precision = first.dtype
        self.to(first.device)
        self._is_square = False
        # Is told how many images each call has scored.
        self.on_batch: Callable[[int], object] = lambda count: None

    @contextmanager
    def evaluating(self) -> Iterator[int]:
        """Yields the number of outputs. Meanwhile, each module that it calls is in eval mode."""
        modes: dict[nn.Module, bool] = {}
        thread = threading.get_ident()

        def note(called: nn.Module, _: Any) -> None:
            # `eval()` is not called: a module may override it to merge weights, or refuse it.
            for module in called.modules() if threading.get_ident() == thread else []:
                modes.setdefault(module, getattr(module, "training", False))
                module.training = False

        try:
            with torch.random.fork_rng([]), exact_arithmetic():
                with register_module_forward_pre_hook(note):
                    count = self._tried()
                yield count
        finally:
            for module, mode in modes.items():
                module.training = mode

    def squares(self, is_array: bool) -> Any:
        """What edits are applied to: the images at the size that the network gets."""
        first = self._images[0]
        prepared = to_float(np.moveaxis(first, -1, 0)[None], CPU)
        prepared = self.transform(prepared) if self.transform else prepared
        is_image = sum(length > 3 for length in prepared.shape[1:]) > 1
        side = max(prepared.shape[1:] if is_image else first.shape)
        self._is_square = is_array and first.shape[:2] == (side, side)
        if self._is_square and self.transform:
            self._is_square = self.transform.visible_box(side, side) == (slice(0, side),) * 2
        return Squares(self._images, side)

    def read_as(
        self, outputs: Tensor, output: Output | None, classes: Sequence[str], tasks: bool
    ) -> None:
        """Settles how outputs become probabilities, from those for all test images."""
        head = [str(column) for column in range(len(classes))] if tasks else None
        spec = OutputSpec(output=output or _kind_of(outputs.numpy()), head=head)
        self.adapter, self.has_tasks = TensorAdapter(self.name, spec, [], classes, tasks), tasks
        if spec.output == "probabilities":
            _require_probabilities(outputs.numpy(), tasks)

    def shown(self, condition: Condition) -> Condition:
        if self._is_square or not isinstance(condition.images, Squares):
            return super().shown(condition)
        return at_original_size(condition, self._images, self.transform)

    def _tried(self) -> int:
        """A grey image is shown in three channels to a model that fails on one."""
        try:
            return self._tried_as_they_are()
        except AuditError as error:
            if self._images.channels == 3:
                raise
            self._images.channels, self.batch = 3, None
            try:
                return self._tried_as_they_are()
            except AuditError:
                raise error from error.__cause__

    def _tried_as_they_are(self) -> int:
        self.transform = self._transforms.get(self._images.channels)
        first = np.moveaxis(self._images[0], -1, 0)
        variants = [np.roll(first, step, -1) // (1 + step) for step in range(TRIED_IMAGES)]
        few = Condition(np.stack(variants), np.arange(TRIED_IMAGES))
        choose_batch_size(self, few)
        return raw_outputs(self, few).shape[1]

    def _prepared(self, images: Tensor) -> Tensor:
        return images.to(self._precision if images.is_floating_point() else None)

    def outputs(self, images: Tensor) -> Tensor:
        outputs = super().outputs(images)
        if not outputs.isfinite().all():
            raise AuditError(f"Some outputs of the model {self.name} are not numbers. {self.cure}")
        self.on_batch(len(images))
        return outputs


class _Unregistered(nn.Module):
    """Hides the model from `to`, `eval` and all else that walks a module's children."""

    def __init__(self, model: Callable[..., Any]) -> None:
        super().__init__()
        self._call = lambda batch: model(batch)

    def forward(self, batch: Tensor) -> Any:
        output = self._call(batch)
        output = getattr(output, "logits", output)
        if isinstance(output, list) and not any(map(torch.is_tensor, output)):
            return torch.tensor(np.array(output))
        if isinstance(output, tuple | list | dict) and len(output) > 1:
            raise AuditError(
                f"The model returns {len(output)} things. Wrap it in a function that returns its "
                "scores alone, such as `lambda batch: model(batch)[0]`."
            )
        return output


def _kind_of(outputs: np.ndarray) -> Output:
    if outputs.min() >= 0 and LARGEST_LOGIT < outputs.max() <= 100:
        raise AuditError(
            f"The model's outputs run from {outputs.min():.3g} to {outputs.max():.3g}, as "
            "percentages do. Divide them by 100, or pass output='logits'."
        )
    return "probabilities" if outputs.min() >= 0 and outputs.max() <= 1 + 1e-6 else "logits"


def _require_probabilities(outputs: np.ndarray, tasks: bool) -> None:
    if outputs.min() < 0 or outputs.max() > 1 + 1e-6:
        raise AuditError(
            f"The model's outputs run from {outputs.min():.3g} to {outputs.max():.3g}, so they are "
            "not probabilities. Pass output='logits'."
        )
    if not tasks and outputs.shape[1] > 1 and np.abs(outputs.sum(axis=1) - 1).max() > SUM_TOLERANCE:
        raise AuditError(
            "The model's outputs lie between 0 and 1, but do not add up to 1. If they are logits, "
            "pass output='logits'. For a multi-label model, give `labels` a column for each output."
        )
