"""A torch module or any callable, behind the interface of a classifier. It is never changed."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from itertools import product
from typing import Any

import numpy as np
from torch import Tensor, nn

from shortcut_audit.core.errors import AuditError
from shortcut_audit.data.cohort import NO_PIXELS, Cohort
from shortcut_audit.data.conditions import Condition, to_float
from shortcut_audit.models.adapter import kind_of
from shortcut_audit.models.classifier import Classifier, Description
from shortcut_audit.models.devices import CPU
from shortcut_audit.models.external.config import Definition, OutputSpec
from shortcut_audit.models.external.ensemble import members_of
from shortcut_audit.models.external.outputs import TensorAdapter
from shortcut_audit.models.external.transform import Transform
from shortcut_audit.models.external.verification import (
    BATCH_CHECK_IMAGES,
    VERIFICATION_IMAGES,
    choose_batch_size,
    choose_layout,
)
from shortcut_audit.models.external.weights import names_in
from shortcut_audit.models.external.wrapped import NetworkError, WrappedClassifier
from shortcut_audit.models.forward_pass import NetworkClassifier, pass_over_tested
from shortcut_audit.models.live.cases import CaseSource
from shortcut_audit.models.live.images import Images, Squares
from shortcut_audit.models.prediction import raw_outputs
from shortcut_audit.models.protection import Snapshot


class LiveClassifier(WrappedClassifier):
    cure = "Check the images' size and channels, and the `transform` and `device`."

    def __init__(self, name: str, model: Callable[..., Any], source: CaseSource) -> None:
        super().__init__(Description(name, 0, [], 0, 0, [0], [1]))
        self.network, self._model, self._source = _Unregistered(model), lambda: model, source
        names, *others = map(_output_names, members_of(model))
        self.adapter = TensorAdapter(name, OutputSpec(), names, [], others=others)
        self.to(self._first_weight.device)
        self._is_square = False
        # Is told how many images each call has scored.
        self.on_batch: Callable[[int], object] = lambda count: None

    @property
    def module(self) -> nn.Module:
        model = self._model()
        return model if isinstance(model, nn.Module) else self.network

    def connect(self, snapshot: Snapshot) -> int:
        """Finds the form in which the model takes these images, and returns its number of outputs.

        A grey image is shown in three channels to a model that fails on one.
        """
        errors = []
        for few in self._attempts():
            self.batch = None
            try:
                with snapshot.watching():
                    choose_batch_size(self, few, snapshot)
                return self.adapter.count_in(raw_outputs(self, few))
            except AuditError as error:
                errors.append(error)
        # The attempt that got furthest shows the true cause.
        raise max(errors, key=lambda error: (not error.__cause__, isinstance(error, NetworkError)))

    def _attempts(self) -> Iterator[Condition]:
        """Sets up each form in turn, and yields a few images in it."""
        if not (source := self._source.plain):
            for cases in self._source.attempts(self._model()):
                self.open_cases = partial(lambda own: own, cases)
                yield Condition(NO_PIXELS, np.arange(min(BATCH_CHECK_IMAGES, cases.count)))
            return
        for function, channels in product(source.transforms, range(source.images.channels, 4, 2)):
            source.images.channels = channels
            self.transform = Transform(function, channels) if function else None
            first, steps = np.moveaxis(source.images[0], -1, 0), range(BATCH_CHECK_IMAGES)
            variants = [np.roll(first, step, -1) // (1 + step) for step in steps]
            yield Condition(np.stack(variants), np.array(steps))

    def read_as(
        self, model: Definition, cohort: Cohort, labels: Mapping[str, str], count: int
    ) -> None:
        """Matches the outputs to the classes or tasks. `labels` has the stated classes."""
        # Unless they are named, the outputs are in the order of the tasks.
        head = list(map(str, range(count))) if cohort.has_tasks else None
        spec, self.has_tasks = OutputSpec(output=model.output, head=head), cohort.has_tasks
        self.adapter = replace(
            self.adapter, settings=spec, classes=cohort.outputs, tasks=self.has_tasks, labels=labels
        )
        # A wrong number of outputs shows on a few images, before the long work starts.
        few = Condition(self._squares(), np.arange(min(VERIFICATION_IMAGES, len(cohort))))
        if count not in (1, len(cohort.outputs)) and not self.adapter.others:
            self.adapter.require_one_model(raw_outputs(self, few).numpy())
        self.adapter.columns(count)

    def classify(self, model: Definition, cohort: Cohort) -> NetworkClassifier:
        """Scores the cohort's test images, and verifies the scores."""
        images, rows = self._squares(), cohort.test_rows
        if self.cases and not self.cases.views:
            images = cohort.images
        choose_layout(self, Condition(images, rows[:BATCH_CHECK_IMAGES]))
        forward_pass = pass_over_tested(self, cohort.samples, images)
        spec = self.adapter.settings.model_copy(
            update={"output": model.output or kind_of(forward_pass.outputs)}
        )
        self.adapter = replace(self.adapter, settings=spec)
        scored = Classifier.verify(model, self.adapter, forward_pass.outputs, rows, cohort)
        return NetworkClassifier(
            **vars(scored), network=self, images=images, forward_pass=forward_pass
        )

    def _squares(self) -> Any:
        """What edits are applied to: the images at the size that the network gets."""
        if not (source := self._source.plain):
            return self.cases and self.cases.canvas
        first = source.images[0]
        prepared = to_float(np.moveaxis(first, -1, 0)[None], CPU)
        prepared = self.transform(prepared) if self.transform else prepared
        is_image = sum(length > 3 for length in prepared.shape[1:]) > 1
        side = max(prepared.shape[1:] if is_image else first.shape)
        self._is_square = source.is_array and first.shape[:2] == (side, side)
        if self._is_square and self.transform:
            self._is_square = self.transform.visible_box(side, side) == (slice(0, side),) * 2
        return Squares(source.images, side)

    def _originals_of(self, condition: Condition) -> Images | None:
        squares: Any = condition.images
        return squares.images if isinstance(squares, Squares) and not self._is_square else None

    def outputs(self, images: Tensor) -> Tensor:
        outputs = super().outputs(images)
        self.on_batch(len(images))
        return outputs


class _Unregistered(nn.Module):
    """Hides the model from `to`, `eval` and all else that walks a module's children."""

    def __init__(self, model: Callable[..., Any]) -> None:
        super().__init__()
        self._call = lambda *batches: model(*batches)

    def forward(self, *batches: Tensor) -> Any:
        return self._call(*batches)


def _output_names(model: Callable[..., Any]) -> list[str]:
    """A wrapper such as DataParallel keeps the model as its `module`."""
    inner = getattr(model, "module", model)
    return names_in(inner, getattr(inner, "config", None), getattr(inner, "pretrained_cfg", None))
