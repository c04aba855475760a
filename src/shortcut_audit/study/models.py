"""Classifiers and how they are trained."""

import re
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple, Self

from pydantic import BeforeValidator, Field, PositiveFloat, model_validator

from shortcut_audit.core.seeds import seed_for
from shortcut_audit.study.base import (
    ImageSize,
    Name,
    OneOrMany,
    Precision,
    Settings,
    Share,
    require_distinct,
)

OWN_ARCHITECTURES = ("small_cnn", "fine_cnn")


def _flag_or_path(given: Any) -> Any:
    flags = {"true": True, "yes": True, "false": False, "no": False}
    return flags.get(given.lower(), Path(given)) if isinstance(given, str) else given


FlagOrPath = Annotated[bool | Path, BeforeValidator(_flag_or_path)]


class Input(Settings):
    """What is left out comes from the study's images, or from the pretrained weights."""

    size: ImageSize | None = None
    channels: int | None = None
    mean: Annotated[list[float], OneOrMany] | None = None
    std: Annotated[list[PositiveFloat], OneOrMany] | None = None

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
    pretrained: FlagOrPath = False
    width: int = Field(16, ge=2)
    input: Input = Input()

    @model_validator(mode="after")
    def _fits_the_arch(self) -> Self:
        if self.is_own and self.pretrained:
            raise ValueError(f"{self.arch} has no pretrained weights: remove `pretrained`.")
        own = 1 if self.is_chest else 3
        if not self.is_own and self.input.channels not in (None, own):
            raise ValueError(f"{self.arch} takes {own} channel(s): remove `input.channels`.")
        if self.is_chest and (self.input.mean or self.input.std):
            raise ValueError(f"{self.arch} has its own scaling: remove `input.mean` and `std`.")
        return self

    @property
    def is_own(self) -> bool:
        return self.arch in OWN_ARCHITECTURES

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
    shift: float = Field(0.06, ge=0, le=0.5)
    rotate: float = Field(0, ge=0, le=180)
    scale: float = Field(0, ge=0, le=0.5)
    crop: float = Field(1, gt=0, le=1)
    peak: float | None = Field(None, gt=0, le=1)
    brightness: Share = 0
    contrast: Share = 0
    saturation: Share = 0
    hue: float = Field(0, ge=0, le=0.5)
    blur: float = Field(0, ge=0, le=20)
    noise: Share = 0
    erase: Share = 0


class Adversarial(Settings):
    radius: PositiveFloat = 0.5
    steps: int = Field(2, ge=1)


class Stage(NamedTuple):
    epochs: int
    learning_rate: float
    head_only: bool


class Training(Settings):
    epochs: int = Field(12, ge=1)
    steps_per_epoch: int | None = Field(None, ge=1)
    batch_size: int = Field(32, ge=2)
    learning_rate: PositiveFloat = 2e-3
    weight_decay: float = Field(1e-2, ge=0)
    balanced: bool = True
    augment: Augment = Augment()
    adversarial: Adversarial | None = None
    frozen: bool = False
    head_epochs: int = Field(0, ge=0)
    head_learning_rate: PositiveFloat | None = None
    schedule: Literal["cosine", "constant", "plateau"] = "cosine"
    patience: int = Field(5, ge=1)
    monitor: Literal["loss", "auc", "accuracy"] = "loss"
    keep: Literal["best", "last"] = "best"
    precision: Precision = "auto"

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


class Recipe(Network):
    """A network and its training: all that one checkpoint depends on."""

    training: Training = Training()


class JudgeTraining(Training):
    epochs: int = Field(6, ge=1)


class Judge(Recipe):
    """Reads an attribute from an image, which is learned sooner than a diagnosis."""

    training: JudgeTraining = JudgeTraining()


class Model(Recipe):
    name: Name
    seeds: Annotated[list[Annotated[int, Field(ge=0)]], OneOrMany] = Field([0], min_length=1)

    @model_validator(mode="after")
    def _distinct_seeds(self) -> Self:
        require_distinct("seeds", self.seeds)
        return self

    @property
    def recipe(self) -> Recipe:
        return self.part(Recipe)
