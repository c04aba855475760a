"""An external model as a study declares it, with its preprocessing and its outputs."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

import torch
from torch import Tensor, nn

from shortcut_audit.core.errors import AuditError
from shortcut_audit.data.conditions import Condition
from shortcut_audit.data.images.files import Pictures
from shortcut_audit.models.classifier import Classifier, Description
from shortcut_audit.models.external.config import Definition, OutputSpec
from shortcut_audit.models.external.forms import opened
from shortcut_audit.models.external.framing import input_of
from shortcut_audit.models.external.outputs import TensorAdapter
from shortcut_audit.models.external.pipelines import Pipeline, library_pipeline
from shortcut_audit.models.external.transform import AtOwnSize, Transform
from shortcut_audit.models.external.wrapped import WrappedClassifier


class ExternalClassifier(WrappedClassifier):
    def __init__(
        self,
        model: Definition,
        classes: Sequence[str],
        fetched: Path | None,
        tasks: bool = False,
        labels: Mapping[str, str] = {},
    ) -> None:
        """`labels` has the class of each label, since a model may call its outputs by either."""
        pipeline = library_pipeline(model.preprocessing, fetched)
        given = input_of(model.preprocessing, pipeline)
        size, channels = given["size"], given["channels"]
        scaling = size, channels, given["mean"], given["std"]
        super().__init__(nn.Identity(), Description(model.name, 0, list(classes), *scaling))
        found = opened(model, fetched, size, channels)
        self.network, self.definition, self.batch = found.network, model, found.batch
        self.fetched, self.has_tasks, self._order = fetched, tasks, given["order"]
        brought = found.answers | ({"multi_label": None} if tasks else {})
        answers = OutputSpec(**brought | model.part(OutputSpec).model_dump(exclude_none=True))
        self.reader = TensorAdapter(model.name, answers, found.names, classes, tasks, labels)
        self.question = found.question or _other_size(model, pipeline)
        self._transform = model.input.transform and Transform(model.input.transform, channels)
        # Where a transform finds the samples' pictures.
        self.pictures: Callable[[], Pictures] | None = None

    def untrained(self, seed: int) -> Classifier:
        """In place. A program cannot be initialised again, so each layer's weights are shuffled."""
        generator = torch.Generator().manual_seed(seed)
        if not (layers := [own.data for own in self.parameters() if own.ndim > 1]):
            raise AuditError(
                f"The model {self.definition.name} shows no weights, as after torch.jit.freeze, so "
                "its explanations have no control. Leave it out of explanations.subjects."
            )
        for own in layers:
            own.copy_(own.flatten()[torch.randperm(own.numel(), generator=generator)].view_as(own))
        return self

    @torch.no_grad()
    def takes_colour(self) -> bool:
        """Whether its network runs on three channels, whatever the study declares."""
        side = self.description.size
        grey = self._prepared(torch.zeros(self.batch or 2, 1, side, side, device=self.device))
        try:
            self.network(
                grey.repeat_interleave(3, -1 if self.definition.input.layout == "nhwc" else 1)
            )
        except Exception:  # It is the user's code.
            return False
        return True

    def shown(self, condition: Condition) -> Condition:
        if not (self._transform and self.pictures):
            return condition
        return AtOwnSize(condition.images, condition.rows, condition.edit, pictures=self.pictures())

    def _prepared(self, images: Tensor) -> Tensor:
        if self._transform:
            given = self._transform(images)
        else:
            # `mean` and `std` are in the model's order too.
            is_bgr = self._order == "bgr" and self.description.channels == 3
            given = self.scaled(images.flip(1) if is_bgr else images)
            given = given.movedim(1, -1) if self.definition.input.layout == "nhwc" else given
        weights = (own for own in self.network.parameters() if own.is_floating_point())
        precision = next(weights, self.mean).dtype if given.is_floating_point() else None
        return given.to(precision).contiguous()


def _other_size(model: Definition, pipeline: Pipeline | None) -> str | None:
    given, size = model.input, pipeline and pipeline.input["size"]
    if not size or given.size in (None, size) or given.declares_geometry:
        return None
    return (
        f"Its own pipeline gives {size} px, and `input.size` is {given.size}. Remove the size, or "
        "say with `input.resize` how you bring an image to it."
    )
