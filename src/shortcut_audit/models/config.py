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
    # A size other than the study's is decoded from the original files.
    channels: int | None = None
    """The side in pixels, and 1 or 3 channels."""
    mean: Annotated[list[float], OneOrMany] | None = None
    std: Annotated[list[PositiveFloat], OneOrMany] | None = None
    """Normalise pixels in [0, 1], with one value or one for each channel."""

    @model_validator(mode="after")
    def _grey_or_colour(self) -> Self:
        counts = {self.channels or 1, len(self.mean or [0]), len(self.std or [0])}
        if self.channels == 0 or not counts <= {1, 3}:
            raise ValueError("`channels`, and the lengths of `mean` and `std`, are 1 or 3.")
        if self.channels == 1 and counts != {1}:
            raise ValueError("with one channel, `mean` and `std` have one value each.")
        return self


class Network(Settings):
    # `fine_cnn` has six layers from full resolution.
    arch: str = Field("small_cnn", min_length=1)
    """`small_cnn`, `fine_cnn`, a name in timm (tried first) or torchvision, `torchvision/resnet18`,
    `xrv/densenet121-res224-all`, or your function: `nets.py:build`."""
    pretrained: FlagOrPath = False
    """`true` downloads the weights. A path names a state dict, or a folder with
    `model.safetensors`."""
    width: int = Field(16, ge=2)
    """The first layer's channels in `small_cnn` and `fine_cnn`."""
    input: Input = Input()
    """Omitted keys come from the images or the weights."""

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
    rotate: float = Field(0, ge=0, le=180)
    scale: float = Field(0, ge=0, le=0.5)
    """The largest shift and zoom as shares of the side, and rotation in degrees."""
    crop: float = Field(1, gt=0, le=1)
    """Enlarges a square of at least this share of the area."""
    peak: float | None = Field(None, gt=0, le=1)
    """Scales the brightest pixel to between this and 1."""
    brightness: Fraction = 0
    contrast: Fraction = 0
    saturation: Fraction = 0
    """How far each factor may lie from 1."""
    hue: float = Field(0, ge=0, le=0.5)
    """The largest turn, as a share of the colour circle."""
    blur: float = Field(0, ge=0, le=20)
    noise: Fraction = 0
    """The largest Gaussian sigmas, in pixels and as a share of white."""
    erase: Fraction = 0
    """The probability of a black rectangle."""


class Adversarial(Settings):
    # The radius grows over the first 30% of training, and no epoch from that period is kept.
    radius: PositiveFloat = 0.5
    steps: int = Field(2, ge=1)
    """The attack's L2 radius, for pixels in [0, 1], and its gradient steps."""


class Stage(NamedTuple):
    epochs: int
    learning_rate: float
    head_only: bool


class Training(Settings):
    epochs: int = Field(12, ge=1)
    steps_per_epoch: int | None = Field(None, ge=1)
    batch_size: int = Field(32, ge=2)
    """By default, an epoch is one pass over the training images."""
    learning_rate: PositiveFloat = 2e-3
    weight_decay: float = Field(1e-2, ge=0)
    """For AdamW. Pretrained networks usually need a lower rate."""
    balanced: bool = True
    """Draws the classes equally often."""
    augment: Augment = Augment()
    adversarial: Adversarial | None = None
    """Random changes to the images, and attacks on them."""
    # The body keeps its weights and batch statistics.
    frozen: bool = False
    """Trains the head alone."""
    head_epochs: int = Field(0, ge=0)
    head_learning_rate: PositiveFloat | None = None
    """A first stage for the head alone, by default at `learning_rate`."""
    schedule: Literal["cosine", "constant", "plateau"] = "cosine"
    patience: int = Field(5, ge=1)
    """`cosine` with a warm-up, `constant`, or `plateau`, which divides the rate by ten after
    `patience` epochs without improvement."""
    monitor: Literal["loss", "auc", "accuracy"] = "loss"
    """The class-balanced validation metric."""
    keep: Literal["best", "last"] = "best"
    """Keeps the `best` epoch or the `last`."""
    # Predictions never use bfloat16.
    precision: Precision = "auto"
    """`full`, or `mixed` for bfloat16, which `auto` takes on a GPU that supports it."""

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
    """How it is trained."""


class AttributeTraining(Training):
    epochs: int = Field(6, ge=1)


class AttributeClassifier(ModelConfig):
    """Predicts an attribute from an image. An attribute is learned sooner than a diagnosis."""

    training: AttributeTraining = AttributeTraining()


class Model(ModelConfig):
    name: Name
    """Its name in the report."""
    seeds: Annotated[list[Annotated[int, Field(ge=0)]], OneOrMany] = Field([0], min_length=1)
    """One model is trained for each."""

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
