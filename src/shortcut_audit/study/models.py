"""Classifiers and how they are trained."""

import re
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import Field, PositiveFloat, field_validator, model_validator

from shortcut_audit.core.seeds import seed_for
from shortcut_audit.study.base import ImageSize, Name, OneOrMany, Settings, require_distinct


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
    pretrained: bool | Path = False
    width: int = Field(16, ge=2)
    input: Input = Input()

    @field_validator("pretrained", mode="before")
    @classmethod
    def _flag_or_path(cls, given: Any) -> Any:
        flags = {"true": True, "yes": True, "false": False, "no": False}
        return flags.get(given.lower(), Path(given)) if isinstance(given, str) else given

    @model_validator(mode="after")
    def _fits_the_arch(self) -> Self:
        if self.arch == "small_cnn" and self.pretrained:
            raise ValueError("small_cnn has no pretrained weights: remove `pretrained`.")
        if self.arch != "small_cnn" and self.input.channels == 1:
            raise ValueError(f"{self.arch} takes three channels: remove `input.channels`.")
        return self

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


class Training(Settings):
    epochs: int = Field(12, ge=1)
    steps_per_epoch: int | None = Field(None, ge=1)
    batch_size: int = Field(32, ge=2)
    learning_rate: PositiveFloat = 2e-3
    weight_decay: float = Field(1e-2, ge=0)
    balanced: bool = True
    augment: Augment = Augment()
    keep: Literal["best", "last"] = "best"


class Recipe(Network):
    """A network and its training: all that one checkpoint depends on."""

    training: Training = Training()


class JudgeTraining(Training):
    epochs: int = Field(6, ge=1)


class Judge(Recipe):
    """Tells a shift's domains apart, which is learned sooner than a diagnosis."""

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
        return Recipe(**{key: getattr(self, key) for key in Recipe.model_fields})
