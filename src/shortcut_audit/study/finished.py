"""A user's finished model, which is audited as it is."""

from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, PositiveFloat, model_validator

from shortcut_audit.core.errors import listing
from shortcut_audit.study.base import Name, OneOrMany, Settings, Share, Values
from shortcut_audit.study.models import Input, Model, Network

Form = Literal["arch", "factory", "hub", "export", "onnx", "script", "table"]
PUBLISHED = Path("published")
FORM_NAMES: dict[Form, str] = {
    "arch": "weights for a named architecture",
    "factory": "a Python factory",
    "hub": "a Hugging Face model",
    "export": "a torch.export program",
    "onnx": "an ONNX model",
    "script": "a TorchScript program",
    "table": "a table of predictions",
}


class FinishedInput(Input):
    order: Literal["rgb", "bgr"] = "rgb"
    """Of the colour channels."""
    layout: Literal["nchw", "nhwc"] = "nchw"
    """Of the batch."""


class Answers(Settings):
    """How a model's outputs become the probabilities of the study's classes."""

    output: Literal["logits", "probabilities"] | None = None
    """By default `logits`, for `arch` and `hub`."""
    tensor: str | None = None
    """One of several that it returns, by name or index."""
    head: Values | None = None
    """The outputs that stand for the classes or the tasks, by name or index."""
    multi_label: bool | None = None
    """Whether each logit has a sigmoid of its own."""


class Definition(Answers):
    """All that a model's predictions depend on."""

    name: Name
    """What tables and the report call it."""
    arch: str | None = None
    """A named network. Give at most one of this and `factory`, `hub` and `predictions`."""
    factory: str | None = None
    """A Python function: `nets.py:build`."""
    hub: str | None = None
    """A Hugging Face model."""
    weights: Path | None = None
    """A checkpoint for the `arch` or the `factory`, or a whole program. `published` for the
    library's own."""
    weights_key: str | None = None
    """Which of a checkpoint's state dicts is audited, such as `state_dict_ema`."""
    predictions: Path | None = None
    """A table."""
    path_column: str | None = None
    """The table's column for the image, unless it has a usual name."""
    sheet: str | None = None
    """The table's, if it is not detected."""
    encoding: str | None = None
    """Likewise."""
    input: FinishedInput = FinishedInput()
    """`size` is required, and so are `mean` and `std` unless the model brings them. `channels` is 3
    for an `arch`, else as many as `mean` has."""
    known: dict[str, Annotated[list[Share], OneOrMany]] = {}
    """Paths, each with the second class's probability or with one for each class."""
    tolerance: PositiveFloat = 0.01
    """How far ours may differ from those."""

    @model_validator(mode="after")
    def _one_form(self) -> Self:
        sources = [key for key in ("arch", "factory", "hub", "predictions") if getattr(self, key)]
        if len(sources) > 1 or (self.weights and (self.hub or self.predictions)):
            given = [*sources, *["weights"] * bool(self.weights)]
            raise ValueError(f"{listing(given)} name different models. Keep one form.")
        if self.weights == PUBLISHED and not self.arch:
            raise ValueError("`weights: published` needs the `arch` that they were published for.")
        if self.factory and not all(self.factory.rpartition(":")):
            raise ValueError(
                "`factory` is a file or module with its function, as in nets.py:build."
            )
        if (self.path_column or self.sheet or self.encoding) and not self.predictions:
            raise ValueError("`path_column`, `sheet` and `encoding` describe the `predictions`.")
        return self

    @model_validator(mode="after")
    def _declared(self) -> Self:
        """A guess at the preprocessing would give wrong numbers that look right."""
        brings_scaling = self.hub or self.weights == PUBLISHED or self.is_chest
        needed = [] if self.predictions else ["size", *([] if brings_scaling else ["mean", "std"])]
        if absent := [key for key in needed if not getattr(self.input, key)]:
            raise ValueError(
                f"a finished model declares its preprocessing, and `input` lacks {listing(absent)}."
                " For pixels from 0 to 1, write `input: {size: 224, mean: 0, std: 1}`."
            )
        if not (self.output or self.arch or self.hub):
            raise ValueError("say what it gives: `output: logits` or `output: probabilities`.")
        return self

    @property
    def form(self) -> Form:
        named: dict[Form, object] = {
            "table": self.predictions,
            "hub": self.hub,
            "factory": self.factory,
            "arch": self.arch,
            "onnx": self.weights and self.weights.suffix.lower() == ".onnx",
            "export": self.weights and self.weights.suffix.lower() == ".pt2",
        }
        return next((form for form, given in named.items() if given), "script")

    @property
    def is_chest(self) -> bool:
        return (self.arch or "").startswith("xrv/")

    @property
    def published(self) -> Network | None:
        """The network whose weights are downloaded for it."""
        if not (self.arch and self.weights == PUBLISHED):
            return None
        return Network(arch=self.arch, pretrained=True, input=Input(size=self.input.size))

    @property
    def code_file(self) -> Path | None:
        module = (self.factory or "").rpartition(":")[0]
        return Path(module).expanduser() if module.endswith(".py") else None

    @property
    def files(self) -> list[Path]:
        named = (self.weights, self.predictions, self.code_file)
        return [file.expanduser() for file in named if file and file != PUBLISHED]

    def size_in(self, study_size: int) -> int:
        return self.input.size or study_size


class TrainedOn(Settings):
    table: Path
    """It lists the training data."""
    column: str | None = None
    """Its column for the group, or for the image if the dataset has no groups. By default, the
    one that the dataset names."""

    @model_validator(mode="before")
    @classmethod
    def _table_alone(cls, given: Any) -> Any:
        return given if isinstance(given, dict | TrainedOn) else {"table": given}


class Finished(Definition):
    threshold: Share | dict[str, Share] | None = None
    """From this probability on, it says the second of two classes. Or one for each task."""
    trained_on: TrainedOn | None = None
    """Its training table, to check that no test patient is in it."""
    card: dict[str, str] = {}
    """Your own lines for the model card."""

    @property
    def seeds(self) -> list[int]:
        return [0]


def _trained_or_finished(given: Any) -> Any:
    if not isinstance(given, dict):
        return given if isinstance(given, Finished) else Model.model_validate(given)
    finished = any(given.get(key) for key in ("weights", "factory", "hub", "predictions"))
    return (Finished if finished else Model).model_validate(given)


AnyModel = Annotated[Model | Finished, BeforeValidator(_trained_or_finished)]
