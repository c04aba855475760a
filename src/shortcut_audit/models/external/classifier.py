"""An external model as a study declares it, with its preprocessing and its outputs."""

from collections.abc import Callable, Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Any, Self

import pandas as pd
import torch
from torch import Tensor

from shortcut_audit.core.errors import AuditError
from shortcut_audit.data.conditions import Condition
from shortcut_audit.data.config.dataset import Pixels, Source
from shortcut_audit.data.images.files import Pictures
from shortcut_audit.models.cases.files import cases_in
from shortcut_audit.models.classifier import Description
from shortcut_audit.models.external.config import Definition, OutputSpec, takes_cases
from shortcut_audit.models.external.forms import opened
from shortcut_audit.models.external.framing import Pipeline, input_of, library_pipeline
from shortcut_audit.models.external.outputs import TensorAdapter
from shortcut_audit.models.external.transform import Transform
from shortcut_audit.models.external.wrapped import WrappedClassifier
from shortcut_audit.models.torch_classifier import TorchClassifier

# Volumes and embeddings have no size or scaling that we would apply.
AS_THEY_ARE: dict[str, Any] = {"size": 0, "channels": 1, "mean": [0], "std": [1], "order": "rgb"}


class ExternalClassifier(WrappedClassifier):
    def __init__(
        self,
        model: Definition,
        classes: Sequence[str],
        fetched: Path | None,
        tasks: bool = False,
        labels: Mapping[str, str] = {},
    ) -> None:
        """`labels` maps each label to its class, since a model may name its outputs by either."""
        pipeline = library_pipeline(model.preprocessing, fetched)
        input_spec = (
            input_of(model.preprocessing, pipeline) if model.takes_pictures else AS_THEY_ARE
        )
        size, channels = input_spec["size"], input_spec["channels"]
        scaling = size, channels, input_spec["mean"], input_spec["std"]
        super().__init__(Description(model.name, 0, list(classes), *scaling))
        loaded = opened(model, fetched, size, channels)
        self.network, self.definition, self.batch = loaded.network, model, loaded.batch
        self.fetched, self.has_tasks, self._order = fetched, tasks, input_spec["order"]
        defaults = loaded.output_defaults | ({"multi_label": None} if tasks else {})
        output_spec = OutputSpec(**defaults | model.part(OutputSpec).model_dump(exclude_none=True))
        self.adapter = TensorAdapter(
            model.name,
            output_spec,
            loaded.names,
            classes,
            tasks,
            labels,
            loaded.output_hint,
            loaded.others,
        )
        self.ambiguity = loaded.ambiguity or _size_mismatch(model, pipeline)
        self._reopen = loaded.reopen
        if "transform" in input_spec:
            self.transform = Transform(input_spec["transform"], channels)
        # A transform gets the samples' original pictures from this function.
        self.pictures: Callable[[], Pictures] | None = None

    def read_from(
        self,
        files: Callable[[], pd.DataFrame],
        rows: Callable[[], pd.DataFrame],
        source: Source,
        pixels: Pixels,
    ) -> None:
        """Says where the samples' originals are. The functions give the tables of a study."""
        self.pictures = cache(lambda: Pictures(files().query("reason.isna()"), source, pixels))
        if takes_cases(model := self.definition, source):
            self.open_cases = cache(
                lambda: cases_in(model, self.network, rows(), files(), source, pixels)
            )

    def untrained(self, seed: int) -> TorchClassifier:
        """Shuffles each layer's weights in place, since a program cannot be initialised again."""
        generator = torch.Generator().manual_seed(seed)
        if not (weights := [weight.data for weight in self.parameters() if weight.ndim > 1]):
            raise AuditError(
                f"The model {self.definition.name} shows no weights, as after torch.jit.freeze, so "
                "its explanations have no control. Leave it out of explanations.subjects."
            )
        for weight in weights:
            order = torch.randperm(weight.numel(), generator=generator)
            weight.copy_(weight.flatten()[order].view_as(weight))
        return self

    @torch.no_grad()
    def takes_colour(self) -> bool:
        """Whether the network runs on three channels, whatever the study declares."""
        side = self.description.size
        grey = self._prepared(torch.zeros(self.batch or 2, 1, side, side, device=self.device))
        try:
            axis = -1 if self.definition.input.layout == "nhwc" else 1
            self.network(grey.repeat_interleave(3, axis).contiguous())
        except Exception:  # It is the user's code.
            return False
        return True

    def _originals_of(self, condition: Condition) -> Pictures | None:
        return self.pictures() if self.transform and self.pictures else None

    def to(self, *arguments: Any, **options: Any) -> Self:
        before = self.device
        super().to(*arguments, **options)
        if self._reopen and self.device != before:
            # A repair may have changed weights since the file was opened.
            state, self.network = self.network.state_dict(), self._reopen(self.device)
            self.network.load_state_dict(state)
        return self

    def _prepared(self, images: Tensor) -> Tensor:
        if not self.transform and self.definition.takes_pictures:
            # `mean` and `std` are in the model's order too.
            is_bgr = self._order == "bgr" and self.description.channels == 3
            images = self.scaled(images.flip(1) if is_bgr else images)
            images = images.movedim(1, -1) if self.definition.input.layout == "nhwc" else images
        return super()._prepared(images)


def _size_mismatch(model: Definition, pipeline: Pipeline | None) -> str | None:
    declared, size = model.input, pipeline and pipeline.input["size"]
    if not size or declared.size in (None, size) or declared.declares_geometry:
        return None
    return (
        f"Its own pipeline gives {size} px, and `input.size` is {declared.size}. Remove the size, "
        "or say with `input.resize` how you bring an image to it."
    )
