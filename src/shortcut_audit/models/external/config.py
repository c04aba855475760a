"""A user's finished model, which is audited as it is."""

from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, PositiveFloat, model_validator

from shortcut_audit.core.errors import listing
from shortcut_audit.core.seeds import seed_for
from shortcut_audit.core.settings import Fraction, Name, OneOrMany, Settings, Values
from shortcut_audit.core.user_code.references import Function, code_file
from shortcut_audit.data.config.dataset import Resize
from shortcut_audit.data.config.training_table import TrainedOn
from shortcut_audit.models.config import Input, Model, Network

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


def _one_or_two(given: Any) -> Any:
    return given[0] if isinstance(given, list) and len(given) == 1 else given


Side = Annotated[int, Field(ge=16, le=4096)]


class ExternalInput(Input):
    resize: Annotated[Resize | Side | tuple[Side, Side], BeforeValidator(_one_or_two)] | None = None
    """As torchvision's `Resize`, the shorter side or the height and width, before a centre crop to
    `size`. Or a way to reach `size` at once. By default, the model's own, or else the dataset's."""
    interpolation: Literal["nearest", "box", "bilinear", "bicubic", "lanczos"] | None = None
    """Pillow's, for that resize. By default, bilinear."""
    transform: Function | None = None
    """In place of all other keys, your function from a PIL image to what the network takes:
    `nets.py:transform`. The image is RGB, or grey with `channels: 1`."""
    order: Literal["rgb", "bgr"] = "rgb"
    """Of the colour channels."""
    layout: Literal["nchw", "nhwc"] = "nchw"
    """Of the batch. An ONNX model tells its own."""

    @model_validator(mode="after")
    def _one_way(self) -> Self:
        others = self.model_dump(exclude_defaults=True).keys() - {"transform", "size", "channels"}
        if self.transform and others:
            raise ValueError(f"a `transform` does all the work: remove {listing(sorted(others))}.")
        if self.declares_geometry and not self.size:
            raise ValueError("with `resize` or `interpolation`, give the `size` that they lead to.")
        return self

    @property
    def declares_geometry(self) -> bool:
        return bool(self.resize or self.interpolation)


class Preprocessing(Settings):
    """All that decides how a picture reaches a model. Models that agree in it share an array."""

    input: ExternalInput
    # Whose pipeline it is, if a library has one for the model.
    hub: str | None = None
    arch: str | None = None

    @property
    def key(self) -> str:
        return f"{seed_for(self.model_dump_json()):x}"


class OutputSpec(Settings):
    """How a model's outputs become the probabilities of the study's classes."""

    output: Literal["logits", "probabilities"] | None = None
    """By default `logits`, for `arch` and `hub`."""
    tensor: str | None = None
    """One of several that it returns, by name or index."""
    head: Values | None = None
    """The outputs that stand for the classes or the tasks, by name or index."""
    multi_label: bool | None = None
    """Whether each logit has a sigmoid of its own."""


class Definition(OutputSpec):
    """All that a model's predictions depend on."""

    name: Name
    """What tables and the report call it."""
    arch: str | None = None
    """A named network. Give at most one of this and `factory`, `hub` and `predictions`."""
    factory: Function | None = None
    """A Python function: `nets.py:build`."""
    hub: str | None = None
    """A Hugging Face model."""
    weights: Path | None = None
    """A checkpoint for the `arch` or the `factory`, or a whole program. `published` for the
    library's own."""
    weights_key: str | None = None
    """Which of a checkpoint's state dicts is audited, such as `state_dict_ema`, or which prefix."""
    as_published: bool | None = None
    """Whether the `arch` was built with its published weights, which adds steps that a checkpoint
    does not show: torchvision's GoogLeNet and Inception then rescale their input, and
    TorchXRayVision resizes it and applies its operating points."""
    predictions: Path | None = None
    """A table."""
    path_column: str | None = None
    """The table's column for the image, unless it has a usual name."""
    sheet: str | None = None
    """The table's, if it is not detected."""
    encoding: str | None = None
    """Likewise."""
    input: ExternalInput = ExternalInput()
    """`size`, `mean` and `std` are required, unless the model brings its pipeline or there is a
    `transform`. `channels` is 3 for an `arch`, else as many as `mean` has."""
    known: dict[str, Annotated[list[Fraction], OneOrMany]] = {}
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
        if (self.path_column or self.sheet or self.encoding) and not self.predictions:
            raise ValueError("`path_column`, `sheet` and `encoding` describe the `predictions`.")
        return self

    @model_validator(mode="after")
    def _declared(self) -> Self:
        """A guess at the preprocessing would give wrong numbers that look right."""
        is_brought = self.predictions or self.hub or self.library_arch or self.input.transform
        needed = [] if is_brought else ["size", "mean", "std"]
        if absent := [key for key in needed if not getattr(self.input, key)]:
            raise ValueError(
                f"a finished model declares its preprocessing, and `input` lacks {listing(absent)}."
                " For pixels from 0 to 1, write `input: {size: 224, channels: 3, mean: 0, std: 1}`."
            )
        if (self.hub or self.library_arch) and self.input.interpolation and not self.input.resize:
            raise ValueError(
                "`interpolation` replaces the model's own pipeline: give `resize` too."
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
    def library_arch(self) -> str | None:
        """The architecture, if its library's pipeline goes with the weights."""
        return self.arch if self.weights == PUBLISHED or self.is_chest else None

    @property
    def preprocessing(self) -> Preprocessing:
        given, channels = self.input, self.input.channels
        if not (channels or self.hub or self.library_arch):
            listed = max(len(given.mean or [0]), len(given.std or [0]))
            channels = 3 if self.arch or given.transform else listed
        whole = given.model_copy(update={"channels": channels})
        return Preprocessing(input=whole, hub=self.hub, arch=self.library_arch)

    @property
    def without_gradient(self) -> str | None:
        """What it is, if no gradient leads from its scores to an image."""
        if self.form in ("onnx", "table"):
            return FORM_NAMES[self.form]
        return "a model behind a `transform`" if self.input.transform else None

    @property
    def files(self) -> list[Path]:
        code = map(code_file, (self.factory, self.arch, self.input.transform))
        named = dict.fromkeys([self.weights, self.predictions, *code])
        return [file.expanduser() for file in named if file and file != PUBLISHED]

    def size_in(self, study_size: int) -> int:
        return self.input.size or study_size


class ExternalModel(Definition):
    threshold: Fraction | dict[str, Fraction] | None = None
    """From this probability on, it says the second of two classes. Or one for each task."""
    trained_on: TrainedOn | None = None
    """Its training table, to check that no test patient is in it."""
    card: dict[str, str] = {}
    """Your own lines for the model card."""

    @property
    def seeds(self) -> list[int]:
        return [0]


def _trained_or_external(given: Any) -> Any:
    if not isinstance(given, dict):
        return given if isinstance(given, ExternalModel) else Model.model_validate(given)
    finished = any(given.get(key) for key in ("weights", "factory", "hub", "predictions"))
    return (ExternalModel if finished else Model).model_validate(given)


AnyModel = Annotated[Model | ExternalModel, BeforeValidator(_trained_or_external)]
