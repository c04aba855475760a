"""Classifiers and how they are trained."""

import re
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple, Self

from pydantic import BeforeValidator, Field, PositiveFloat, model_validator

from shortcut_audit.core.seeds import seed_for
from shortcut_audit.core.settings import (
    Fraction,
    ImageSize,
    Name,
    OneOrMany,
    Precision,
    Settings,
    require_distinct,
)
from shortcut_audit.core.user_code.references import is_reference

OWN_ARCHITECTURES = ("small_cnn", "fine_cnn")


def _flag_or_path(given: Any) -> Any:
    flags = {"true": True, "yes": True, "false": False, "no": False}
    return flags.get(given.lower(), Path(given)) if isinstance(given, str) else given


FlagOrPath = Annotated[bool | Path, BeforeValidator(_flag_or_path)]


class Input(Settings):
    """What is left out comes from the study's images, or from the pretrained weights."""

    size: ImageSize | None = None
    """By default, the study's. Another size is decoded from the original files."""
    channels: int | None = None
    """1 or 3."""
    mean: Annotated[list[float], OneOrMany] | None = None
    """Subtracted from pixels in [0, 1]: one value, or one for each channel."""
    std: Annotated[list[PositiveFloat], OneOrMany] | None = None
    """They are then divided by this."""

    @model_validator(mode="after")
    def _grey_or_colour(self) -> Self:
        counts = {self.channels or 1, len(self.mean or [0]), len(self.std or [0])}
        if self.channels == 0 or not counts <= {1, 3}:
            raise ValueError("`channels`, and the lengths of `mean` and `std`, are 1 or 3.")
        if self.channels == 1 and counts != {1}:
            raise ValueError("with one channel, `mean` and `std` have one value each.")
        return self


class Network(Settings):
    arch: str = Field("small_cnn", min_length=1)
    """`small_cnn`; `fine_cnn`, with six layers from full resolution; or any name in timm or
    torchvision. timm is tried first; `torchvision/resnet18` decides it. TorchXRayVision's are named
    like `xrv/densenet121-res224-all`. Or your function from the number of classes to a torch
    module: `nets.py:build`."""
    pretrained: FlagOrPath = False
    """`true` downloads the weights once. A path names a state dict, or a folder with
    `model.safetensors`."""
    width: int = Field(16, ge=2)
    """Channels in the first layer of `small_cnn` and `fine_cnn`."""
    input: Input = Input()
    """What is left out comes from the images or the weights."""

    @model_validator(mode="after")
    def _fits_the_arch(self) -> Self:
        if self.is_own and self.pretrained:
            raise ValueError(f"{self.arch} has no pretrained weights: remove `pretrained`.")
        if self.is_custom and self.pretrained is True:
            raise ValueError(f"{self.arch} has no published weights: set `pretrained` to a file.")
        if self.is_custom and self.pretrained and not (self.input.mean and self.input.std):
            raise ValueError(
                "give the `input.mean` and `input.std` that its weights were trained with."
            )
        own = 1 if self.is_chest else 3
        if not (self.is_own or self.is_custom) and self.input.channels not in (None, own):
            raise ValueError(f"{self.arch} takes {own} channel(s): remove `input.channels`.")
        if self.is_chest and (self.input.mean or self.input.std):
            raise ValueError(f"{self.arch} has its own scaling: remove `input.mean` and `std`.")
        return self

    @property
    def is_own(self) -> bool:
        return self.arch in OWN_ARCHITECTURES

    @property
    def is_custom(self) -> bool:
        return is_reference(self.arch)

    @property
    def is_chest(self) -> bool:
        return self.arch.startswith("xrv/")

    def size_in(self, study_size: int) -> int:
        """TorchXRayVision's weights were trained at the size in their name."""
        named = self.is_chest and self.pretrained and re.search(r"-res(\d+)-", self.arch)
        return self.input.size or (int(named[1]) if named else study_size)

    @property
    def weights_file(self) -> Path | None:
        """Where `pretrained` names a file, or a folder as a model hub lays it out."""
        if isinstance(self.pretrained, bool):
            return None
        path = self.pretrained.expanduser()
        return path / "model.safetensors" if path.is_dir() else path

    @property
    def weights_key(self) -> str:
        """Names the pretrained weights, which all models that start from them share."""
        arch = re.sub(r"[^A-Za-z0-9_.-]+", "-", self.arch)
        return arch if self.pretrained is True else f"{arch}-{seed_for(str(self.pretrained)):x}"


class Augment(Settings):
    flip: bool = False
    """Mirrors half of the images."""
    shift: float = Field(0.06, ge=0, le=0.5)
    """Moves by up to this share of the side."""
    rotate: float = Field(0, ge=0, le=180)
    """Turns by up to this many degrees."""
    scale: float = Field(0, ge=0, le=0.5)
    """Zooms by up to this share either way."""
    crop: float = Field(1, gt=0, le=1)
    """Enlarges a random square of at least this share of the area."""
    peak: float | None = Field(None, gt=0, le=1)
    """Scales the image so that its brightest pixel lies between this and 1."""
    brightness: Fraction = 0
    """Multiplies it by a factor within this distance of 1."""
    contrast: Fraction = 0
    """Likewise."""
    saturation: Fraction = 0
    """Likewise."""
    hue: float = Field(0, ge=0, le=0.5)
    """Turns the colours by up to this share of the circle."""
    blur: float = Field(0, ge=0, le=20)
    """A Gaussian with a sigma from 0.1 up to this many pixels."""
    noise: Fraction = 0
    """Gaussian, with a standard deviation of up to this share of white."""
    erase: Fraction = 0
    """The chance that a rectangle of 2 to 33% of the image turns black."""


class Adversarial(Settings):
    radius: PositiveFloat = 0.5
    """In L2, for pixels from 0 to 1. It grows over the first 30% of training, and no epoch of that
    time is kept."""
    steps: int = Field(2, ge=1)
    """In which an attack is found."""


class Stage(NamedTuple):
    epochs: int
    learning_rate: float
    head_only: bool


class Training(Settings):
    epochs: int = Field(12, ge=1)
    """After each, the model is validated."""
    steps_per_epoch: int | None = Field(None, ge=1)
    """By default, one pass over the training images."""
    batch_size: int = Field(32, ge=2)
    """Images in a step."""
    learning_rate: PositiveFloat = 2e-3
    """Of AdamW. Pretrained networks usually need less."""
    weight_decay: float = Field(1e-2, ge=0)
    """Of AdamW."""
    balanced: bool = True
    """Draws the classes equally often."""
    augment: Augment = Augment()
    """Random changes to the training images."""
    adversarial: Adversarial | None = None
    """Trains on attacked images. `{}` takes the defaults."""
    frozen: bool = False
    """Trains the head alone. The body keeps its weights and batch statistics."""
    head_epochs: int = Field(0, ge=0)
    """A first stage for the head alone, before the `epochs`."""
    head_learning_rate: PositiveFloat | None = None
    """That stage's. By default, `learning_rate`."""
    schedule: Literal["cosine", "constant", "plateau"] = "cosine"
    """`cosine` has a warm-up. `plateau` goes to a tenth of the rate when there is no gain."""
    patience: int = Field(5, ge=1)
    """The epochs without a gain that `plateau` waits."""
    monitor: Literal["loss", "auc", "accuracy"] = "loss"
    """On the validation split. Each counts the classes alike."""
    keep: Literal["best", "last"] = "best"
    """The epoch that is best by `monitor`, or the last."""
    precision: Precision = "auto"
    """`mixed` trains in bfloat16, as `auto` does on a GPU that has it. Predictions never do."""

    @model_validator(mode="after")
    def _one_way_to_train_the_head(self) -> Self:
        if self.frozen and self.head_epochs:
            raise ValueError("a `frozen` model trains its head for `epochs`: remove `head_epochs`.")
        if self.head_learning_rate and not self.head_epochs:
            raise ValueError("`head_learning_rate` is the rate of the `head_epochs`: set both.")
        return self

    @property
    def stages(self) -> list[Stage]:
        head = Stage(self.head_epochs, self.head_learning_rate or self.learning_rate, True)
        return [head] * bool(head.epochs) + [Stage(self.epochs, self.learning_rate, self.frozen)]


class ModelConfig(Network):
    """A network and its training: all that one checkpoint depends on."""

    training: Training = Training()
    """How it learns."""


class AttributeTraining(Training):
    epochs: int = Field(6, ge=1)


class AttributeClassifier(ModelConfig):
    """Reads an attribute from an image, which is learned sooner than a diagnosis."""

    training: AttributeTraining = AttributeTraining()


class Model(ModelConfig):
    name: Name
    """What tables and the report call it."""
    seeds: Annotated[list[Annotated[int, Field(ge=0)]], OneOrMany] = Field([0], min_length=1)
    """One model is trained for each."""

    @model_validator(mode="after")
    def _distinct_seeds(self) -> Self:
        require_distinct("seeds", self.seeds)
        return self

    @property
    def config(self) -> ModelConfig:
        return self.part(ModelConfig)


class LabelTraining(Training):
    epochs: int = Field(30, ge=1)
    augment: Augment = Augment(brightness=0.3, contrast=0.4, blur=1)
    # The best epoch on validation images would be the one that uses the domain's class mix.
    keep: Literal["best", "last"] = "last"


class LabelClassifier(ModelConfig):
    """Should read the label whatever the scanner, so it trains under many looks."""

    training: LabelTraining = LabelTraining()
