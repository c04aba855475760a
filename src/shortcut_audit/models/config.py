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
from shortcut_audit.core.user_code.functions import is_reference

BUILT_IN_ARCHITECTURES = ("small_cnn", "fine_cnn")


def _flag_or_path(value: Any) -> Any:
    booleans = {"true": True, "yes": True, "false": False, "no": False}
    return booleans.get(value.lower(), Path(value)) if isinstance(value, str) else value


FlagOrPath = Annotated[bool | Path, BeforeValidator(_flag_or_path)]


class Input(Settings):
    """Describes a network's input. Omitted keys come from the images or the pretrained weights."""

    size: ImageSize | None = None
    """The side of the input, in pixels. The default is the study's image size. Any other size is
    decoded from the original files."""
    channels: int | None = None
    """The number of input channels: 1 or 3."""
    mean: Annotated[list[float], OneOrMany] | None = None
    """The mean that is subtracted from pixels in [0, 1]: one value, or one for each channel."""
    std: Annotated[list[PositiveFloat], OneOrMany] | None = None
    """Pixels are divided by this after `mean` is subtracted: one value, or one for each channel."""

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
    """The architecture: `small_cnn`; `fine_cnn`, with six layers from full resolution; or any name
    in timm or torchvision. timm is tried first, and a prefix as in `torchvision/resnet18` selects
    the library. TorchXRayVision's networks are named like `xrv/densenet121-res224-all`. You can
    also name your function from the number of classes to a torch module: `nets.py:build`."""
    pretrained: FlagOrPath = False
    """`true` downloads the pretrained weights once. A path names a state dict, or a folder with
    `model.safetensors`."""
    width: int = Field(16, ge=2)
    """The number of channels in the first layer of `small_cnn` and `fine_cnn`."""
    input: Input = Input()
    """The network's input size and scaling. Omitted keys come from the images or the weights."""

    @model_validator(mode="after")
    def _fits_the_arch(self) -> Self:
        if self.is_built_in and self.pretrained:
            raise ValueError(f"{self.arch} has no pretrained weights: remove `pretrained`.")
        if self.is_custom and self.pretrained is True:
            raise ValueError(f"{self.arch} has no published weights: set `pretrained` to a file.")
        if self.is_custom and self.pretrained and not (self.input.mean and self.input.std):
            raise ValueError(
                "give the `input.mean` and `input.std` that the weights were trained with."
            )
        channels = 1 if self.is_chest else 3
        if not (self.is_built_in or self.is_custom) and self.input.channels not in (None, channels):
            raise ValueError(f"{self.arch} takes {channels} channel(s): remove `input.channels`.")
        if self.is_chest and (self.input.mean or self.input.std):
            raise ValueError(f"{self.arch} has its own scaling: remove `input.mean` and `std`.")
        return self

    @property
    def is_built_in(self) -> bool:
        return self.arch in BUILT_IN_ARCHITECTURES

    @property
    def is_custom(self) -> bool:
        return is_reference(self.arch)

    @property
    def is_chest(self) -> bool:
        return self.arch.startswith("xrv/")

    def size_in(self, study_size: int) -> int:
        """TorchXRayVision's weights were trained at the size in their name."""
        resolution = self.is_chest and self.pretrained and re.search(r"-res(\d+)-", self.arch)
        return self.input.size or (int(resolution[1]) if resolution else study_size)

    @property
    def weights_file(self) -> Path | None:
        """The file that `pretrained` names, directly or as a folder in a model hub's layout."""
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
    """Shifts the image by up to this share of its side."""
    rotate: float = Field(0, ge=0, le=180)
    """Rotates the image by up to this many degrees."""
    scale: float = Field(0, ge=0, le=0.5)
    """Zooms in or out by up to this share."""
    crop: float = Field(1, gt=0, le=1)
    """Enlarges a random square of at least this share of the area."""
    peak: float | None = Field(None, gt=0, le=1)
    """Scales the image so that its brightest pixel lies between this value and 1."""
    brightness: Fraction = 0
    """Multiplies the brightness by a factor within this distance of 1."""
    contrast: Fraction = 0
    """Multiplies the contrast by a factor within this distance of 1."""
    saturation: Fraction = 0
    """Multiplies the saturation by a factor within this distance of 1."""
    hue: float = Field(0, ge=0, le=0.5)
    """Rotates the hue by up to this share of the colour circle."""
    blur: float = Field(0, ge=0, le=20)
    """Applies a Gaussian blur with a sigma from 0.1 up to this many pixels."""
    noise: Fraction = 0
    """Adds Gaussian noise with a standard deviation of up to this share of white."""
    erase: Fraction = 0
    """The probability that a rectangle of 2 to 33% of the image turns black."""


class Adversarial(Settings):
    radius: PositiveFloat = 0.5
    """The attack's L2 radius, for pixels from 0 to 1. The radius grows over the first 30% of
    training, and no epoch from that period is kept."""
    steps: int = Field(2, ge=1)
    """The number of gradient steps in each attack."""


class Stage(NamedTuple):
    epochs: int
    learning_rate: float
    head_only: bool


class Training(Settings):
    epochs: int = Field(12, ge=1)
    """The number of epochs. The model is validated after each one."""
    steps_per_epoch: int | None = Field(None, ge=1)
    """The number of steps in an epoch. The default is one pass over the training images."""
    batch_size: int = Field(32, ge=2)
    """The number of images in a step."""
    learning_rate: PositiveFloat = 2e-3
    """AdamW's learning rate. Pretrained networks usually need a lower one."""
    weight_decay: float = Field(1e-2, ge=0)
    """AdamW's weight decay."""
    balanced: bool = True
    """Draws the classes equally often."""
    augment: Augment = Augment()
    """Random changes to the training images."""
    adversarial: Adversarial | None = None
    """Trains on adversarially attacked images. `{}` takes the defaults."""
    frozen: bool = False
    """Trains the head alone. The body keeps its weights and batch statistics."""
    head_epochs: int = Field(0, ge=0)
    """The number of epochs in a first stage that trains the head alone, before the `epochs`."""
    head_learning_rate: PositiveFloat | None = None
    """The learning rate during `head_epochs`. The default is `learning_rate`."""
    schedule: Literal["cosine", "constant", "plateau"] = "cosine"
    """The learning rate schedule. `cosine` has a warm-up. `plateau` divides the rate by ten when
    `monitor` stops improving."""
    patience: int = Field(5, ge=1)
    """The number of epochs without improvement that the `plateau` schedule waits."""
    monitor: Literal["loss", "auc", "accuracy"] = "loss"
    """The metric that is monitored on the validation split. Each one weights the classes
    equally."""
    keep: Literal["best", "last"] = "best"
    """Which epoch's weights are kept: the best by `monitor`, or the last."""
    precision: Precision = "auto"
    """`mixed` trains in bfloat16, as does `auto` on a GPU that supports it. Predictions never use
    bfloat16."""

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
    """How the network is trained."""


class AttributeTraining(Training):
    epochs: int = Field(6, ge=1)


class AttributeClassifier(ModelConfig):
    """Predicts an attribute from an image. An attribute is learned sooner than a diagnosis."""

    training: AttributeTraining = AttributeTraining()


class Model(ModelConfig):
    name: Name
    """The model's name in tables and in the report."""
    seeds: Annotated[list[Annotated[int, Field(ge=0)]], OneOrMany] = Field([0], min_length=1)
    """One model is trained for each seed."""

    @model_validator(mode="after")
    def _distinct_seeds(self) -> Self:
        require_distinct("seeds", self.seeds)
        return self

    @property
    def has_known_layers(self) -> bool:
        """Whether Grad-CAM can find its last feature map."""
        return not self.is_custom

    @property
    def config(self) -> ModelConfig:
        return self.part(ModelConfig)


class LabelTraining(Training):
    epochs: int = Field(30, ge=1)
    augment: Augment = Augment(brightness=0.3, contrast=0.4, blur=1)
    # The best epoch on validation images would be the one that uses the domain's class mix.
    keep: Literal["best", "last"] = "last"


class LabelClassifier(ModelConfig):
    """Should predict the label on any scanner, so it trains with varied brightness and blur."""

    training: LabelTraining = LabelTraining()
