"""The settings of an external model, which a user has trained and which is audited as it is."""

from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, PositiveFloat, model_validator

from shortcut_audit.core.errors import listing
from shortcut_audit.core.seeds import seed_for
from shortcut_audit.core.settings import Fraction, Name, OneOrMany, Settings, Values
from shortcut_audit.core.user_code.functions import Function, code_file
from shortcut_audit.data.config.columns import TrainedOn
from shortcut_audit.data.config.dataset import Resize, Source
from shortcut_audit.models.config import Input, Model, Network

Form = Literal["arch", "factory", "hub", "export", "onnx", "script", "table", "memory"]
Output = Literal["logits", "probabilities"]
# A known score confirms a guess if it lies this many tolerances away from 0 and from 1.
KNOWN_MARGIN = 2
PUBLISHED = Path("published")
FORM_NAMES: dict[Form, str] = {
    "arch": "weights for a named architecture",
    "factory": "a Python factory",
    "hub": "a Hugging Face model",
    "export": "a torch.export program",
    "onnx": "an ONNX model",
    "script": "a TorchScript program",
    "table": "a table of predictions",
    "memory": "a model in memory",
}


def _unlisted(value: Any) -> Any:
    return value[0] if isinstance(value, list) and len(value) == 1 else value


def axes_in(code: str) -> str:
    pairs = "RL", "AP", "SI"
    if len(code) != 3 or not all(set(pair) & set(code.upper()) for pair in pairs):
        raise ValueError("give one letter of each of R or L, A or P, and S or I, as in RAS.")
    return code.upper()


Side = Annotated[int, Field(ge=16, le=4096)]


class ExternalInput(Input):
    resize: Annotated[Resize | Side | tuple[Side, Side], BeforeValidator(_unlisted)] | None = None
    """The shorter side, or the height and width, before a centre crop; or `squash`, `crop` or
    `pad`. The default is the model's own, or else the dataset's."""
    interpolation: Literal["nearest", "box", "bilinear", "bicubic", "lanczos"] | None = None
    """The default is bilinear."""
    transform: Function | None = None
    """Your function of a PIL image (grey with `channels: 1`), in place of the other
    preprocessing."""
    order: Literal["rgb", "bgr"] = "rgb"
    """The channel order."""
    layout: Literal["nchw", "nhwc"] = "nchw"
    """The axis order, which is detected for ONNX."""
    # `RAS` is nibabel's canonical order, and `SPL` a stack of axial DICOM slices.
    orientation: Annotated[str, AfterValidator(axes_in)] | None = None
    """Where a volume's axes D, H and W lead, such as `RAS` or `SPL`."""
    further: Annotated[list[Name], OneOrMany] = []
    """The attributes that it takes as a last argument of N x K floats."""

    @model_validator(mode="after")
    def _one_way(self) -> Self:
        others = self.model_dump(exclude_defaults=True).keys() - {"transform", "size", "channels"}
        others -= {"orientation", "further"}
        if self.transform and others:
            raise ValueError(f"a `transform` does all the work: remove {listing(sorted(others))}.")
        if self.orientation and (others or self.size or self.channels):
            raise ValueError("volumes are prepared by a `transform` alone: remove the other keys.")
        if self.declares_geometry and not self.size:
            raise ValueError("with `resize` or `interpolation`, give the `size` that they lead to.")
        return self

    @property
    def declares_geometry(self) -> bool:
        return bool(self.resize or self.interpolation)


class Preprocessing(Settings):
    """Decides how a picture reaches a model. Models with equal preprocessing share an array."""

    input: ExternalInput
    # These name the model whose pipeline is used, if a library has one.
    hub: str | None = None
    arch: str | None = None

    @property
    def key(self) -> str:
        return f"{seed_for(self.model_dump_json()):x}"


class OutputSpec(Settings):
    """How a model's outputs become the probabilities of the study's classes."""

    output: Output | None = None
    """`logits` (the default with `arch` or `hub`) or `probabilities`."""
    tensor: str | None = None
    head: Values | None = None
    """Which returned tensor, and which of its outputs, to use, by name or index."""
    multi_label: bool | None = None
    """Whether each logit has its own sigmoid."""


class Definition(OutputSpec):
    """All that a model's predictions depend on."""

    name: Name
    """Its name in the report."""
    arch: str | None = None
    factory: Function | None = None
    hub: str | None = None
    """An architecture's name, a function such as `nets.py:build`, or a Hugging Face model."""
    weights: Path | None = None
    """A checkpoint, an exported program, or `published` for the library's weights."""
    ensemble: Annotated[list[Values], Field(min_length=2)] | None = None
    """A list of members to average: checkpoints, or columns of `predictions`."""
    embeddings: Path | None = None
    """A NumPy file of N x D floats, in the table's order, that the model takes in place of
    images."""
    weights_key: str | None = None
    """The state dict's key or prefix in a checkpoint, such as `state_dict.teacher`, or `.` for
    none."""
    # The first two then rescale their input, and timm's FBNet has another BatchNorm epsilon.
    # TorchXRayVision resizes the input and applies its operating points.
    as_published: bool | None = None
    """Whether `arch` was built with its published weights, which changes GoogLeNet, Inception,
    FBNet and TorchXRayVision's networks."""
    predictions: Path | None = None
    """A table of scores, in place of a network."""
    path_column: str | None = None
    sheet: str | None = None
    encoding: str | None = None
    """Its column of paths, sheet and encoding, if they are not detected."""
    input: ExternalInput = ExternalInput()
    """It needs `size`, `mean` and `std`, a `transform`, or the model's own pipeline. `channels`
    defaults to 3 for an `arch`, or else to the length of `mean`."""
    known: dict[str, Annotated[list[Fraction], OneOrMany]] = {}
    tolerance: PositiveFloat = 0.01
    """Image paths with their probabilities (of the second class, or of each), and how far ours may
    differ."""

    @model_validator(mode="after")
    def _one_ensemble(self) -> Self:
        if self.ensemble and (self.hub or self.weights or (self.predictions and self.head)):
            raise ValueError(
                "`ensemble` replaces `weights`, or a table's `head`. Keep one of them."
            )
        sizes = set(map(len, self.ensemble or []))
        if len(sizes) > 1 or (sizes - {1} and not self.predictions):
            raise ValueError(
                "each member of `ensemble` is one file, or as many columns as the rest."
            )
        return self

    @model_validator(mode="after")
    def _one_form(self) -> Self:
        sources = [key for key in ("arch", "factory", "hub", "predictions") if getattr(self, key)]
        if len(sources) > 1 or (self.weights and (self.hub or self.predictions)):
            keys = [*sources, *["weights"] * bool(self.weights)]
            raise ValueError(f"{listing(keys)} name different models. Keep one form.")
        if self.weights == PUBLISHED and not self.arch:
            raise ValueError("`weights: published` needs the `arch` that they were published for.")
        if (self.path_column or self.sheet or self.encoding) and not self.predictions:
            raise ValueError("`path_column`, `sheet` and `encoding` describe the `predictions`.")
        return self

    @model_validator(mode="after")
    def _declared(self) -> Self:
        """A guess at the preprocessing would give wrong numbers that look right."""
        if self.form == "memory":  # Its caller prepares the images.
            return self
        if self.embeddings and self.input != ExternalInput(further=self.input.further):
            raise ValueError("a head on `embeddings` has no preprocessing: remove it from `input`.")
        if not self.takes_pictures and (self.arch or self.hub or self.predictions):
            raise ValueError("give a model of volumes or embeddings as a `factory`, or exported.")
        is_provided = self.form == "table" or self.hub or self.library_arch or self.input.transform
        needed = [] if is_provided or not self.takes_pictures else ["size", "mean", "std"]
        if absent := [key for key in needed if not getattr(self.input, key)]:
            raise ValueError(
                "an external model declares its preprocessing, and `input` lacks "
                f"{listing(absent)}. For pixels from 0 to 1, write "
                "`input: {size: 224, channels: 3, mean: 0, std: 1}`."
            )
        if (self.hub or self.library_arch) and self.input.interpolation and not self.input.resize:
            raise ValueError(
                "`interpolation` replaces the model's own pipeline: give `resize` too."
            )
        if not (self.output or self.arch or self.hub):
            raise ValueError(
                "say what the model gives: `output: logits` or `output: probabilities`."
            )
        return self

    @property
    def form(self) -> Form:
        suffix = next((file.suffix.lower() for file in self.checkpoints), "")
        evidence_of: dict[Form, object] = {
            "table": self.predictions,
            "hub": self.hub,
            "factory": self.factory,
            "arch": self.arch,
            "onnx": suffix == ".onnx",
            "export": suffix == ".pt2",
        }
        return next((form for form, evidence in evidence_of.items() if evidence), "script")

    @property
    def checkpoints(self) -> list[Path]:
        members = [] if self.predictions else self.ensemble or []
        return [self.weights] if self.weights else [Path(file) for (file,) in members]

    @property
    def takes_pictures(self) -> bool:
        return not (self.embeddings or self.input.orientation)

    @property
    def is_chest(self) -> bool:
        return (self.arch or "").startswith("xrv/")

    @property
    def published(self) -> Network | None:
        """The network whose published weights are downloaded for this model, if any."""
        if not (self.arch and self.weights == PUBLISHED):
            return None
        return Network(arch=self.arch, pretrained=True, input=Input(size=self.input.size))

    @property
    def library_arch(self) -> str | None:
        """The architecture, if its library's pipeline goes with the weights."""
        return self.arch if self.weights == PUBLISHED or self.is_chest else None

    @property
    def preprocessing(self) -> Preprocessing:
        declared, channels = self.input, self.input.channels
        if not (channels or self.hub or self.library_arch):
            scaling_channels = max(len(declared.mean or [0]), len(declared.std or [0]))
            channels = 3 if self.arch or declared.transform else scaling_channels
        completed = declared.model_copy(
            update={"channels": channels if self.takes_pictures else None}
        )
        return Preprocessing(input=completed, hub=self.hub, arch=self.library_arch)

    @property
    def without_gradient(self) -> str | None:
        """Describes the model if no gradient leads from its scores to an image, or is None."""
        if self.form in ("onnx", "table"):
            return FORM_NAMES[self.form]
        return "a model behind a `transform`" if self.input.transform else None

    @property
    def has_known_layers(self) -> bool:
        """Whether Grad-CAM can find its last feature map."""
        is_plain = not (self.without_gradient or self.is_chest or code_file(self.arch))
        return self.form == "arch" and is_plain and not self.ensemble

    @property
    def files(self) -> list[Path]:
        code = map(code_file, (self.factory, self.arch, self.input.transform))
        named = dict.fromkeys([*self.checkpoints, self.predictions, *code, self.embeddings])
        return [file.expanduser() for file in named if file and file != PUBLISHED]

    def size_in(self, study_size: int) -> int:
        return self.input.size or study_size


class ExternalModel(Definition):
    threshold: Fraction | dict[str, Fraction] | None = None
    """The probability from which it predicts the second class, or one for each task."""
    trained_on: TrainedOn | None = None
    """Its training data, for the leakage check."""
    held_out: bool = False
    """It saw none of the images, although a column marks some for training."""
    card: dict[str, str] = {}
    """A map of lines for the model card."""
    guessed: list[str] = []
    """The keys that `init` guessed. The model cannot pass until you confirm them."""

    @property
    def training_key(self) -> str:
        """The key under which the user gives the model's training data."""
        return "trained_on"

    @property
    def seeds(self) -> list[int]:
        return [0]

    @property
    def knows_training_data(self) -> bool:
        return self.trained_on is not None

    @model_validator(mode="after")
    def _is_a_probability(self) -> Self:
        thresholds = (
            self.threshold.values() if isinstance(self.threshold, dict) else [self.threshold]
        )
        if 0 in thresholds and self.output != "probabilities":
            raise ValueError("`threshold` is a probability, also for logits. A logit of 0 is 0.5.")
        return self

    @property
    def open_guesses(self) -> list[str]:
        """The guessed keys, unless a known score confirms them. One near 0 or 1 confirms little."""
        margin = min(KNOWN_MARGIN * self.tolerance, 0.25)
        scores = (score for known in self.known.values() for score in known)
        return [] if any(margin <= score <= 1 - margin for score in scores) else self.guessed


def takes_cases(model: Definition, source: Source) -> bool:
    """Whether a network takes anything else than one flat image."""
    is_more = not model.takes_pictures or model.input.further or source.columns.views
    return model.form != "table" and bool(is_more)


def _trained_or_external(value: Any) -> Any:
    if not isinstance(value, dict):
        return value if isinstance(value, ExternalModel) else Model.model_validate(value)
    keys = "weights", "ensemble", "factory", "hub", "predictions"
    is_external = any(map(value.get, keys))
    return (ExternalModel if is_external else Model).model_validate(value)


AnyModel = Annotated[Model | ExternalModel, BeforeValidator(_trained_or_external)]
