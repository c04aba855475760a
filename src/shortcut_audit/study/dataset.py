"""Where the images are and what their metadata means."""

from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from shortcut_audit.core.errors import listing
from shortcut_audit.core.text import value_key
from shortcut_audit.study.base import ImageSize, Name, Settings, Share, Values

SAMPLE_COLUMNS = ("sample_id", "path", "label", "class_name", "group_id", "split")


class Columns(Settings):
    path: str | None = None
    label: str | None = None
    group: str | None = None


class Phantom(Settings):
    patients: int = Field(3000, ge=20)
    seed: int = 0


class Source(Settings):
    """The part of `dataset` that decides which rows there are."""

    format: Literal["table", "nih", "ham10000", "phantom"] = "table"
    root: Path | None = None
    metadata: Path | None = None
    columns: Columns = Columns()
    path_template: str | None = None
    allow_outside_root: bool = False
    attributes: dict[Name, str] = {}
    classes: dict[str, Values] | None = None
    label_separator: str | None = None
    encoding: str | None = None
    phantom: Phantom = Phantom()

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.format != "phantom" and self.root is None:
            raise ValueError(
                f"format {self.format!r} needs `root`, the folder with the images. "
                "Set it here, or pass --config data_root=DIR."
            )
        if taken := [name for name in self.attributes if name in (*SAMPLE_COLUMNS, "reason")]:
            raise ValueError(f"{listing(taken)} is a column of our own: rename the attribute.")
        if self.classes is not None:
            if len(self.classes) < 2:
                raise ValueError("`classes` needs at least two classes.")
            keys = [key for v in self.classes.values() for key in set(map(value_key, v))]
            if shared := sorted({key for key in keys if keys.count(key) > 1}):
                raise ValueError(f"the label {listing(shared)} is in two classes: keep it in one.")
        return self


class Pixels(Settings):
    """The part of `dataset` that decides how a file becomes an array."""

    image_size: ImageSize = 64
    channels: Literal["auto", "grey", "colour"] = "auto"
    bit_depth: Annotated[int, Field(ge=8, le=16)] | None = None
    max_unreadable: Share = 0.05


class Split(Settings):
    train: float = Field(0.65, gt=0, lt=1)
    val: float = Field(0.15, gt=0, lt=1)
    test: float = Field(0.2, gt=0, lt=1)

    @model_validator(mode="after")
    def _whole(self) -> Self:
        if abs(self.train + self.val + self.test - 1) > 1e-6:
            raise ValueError(
                f"train ({self.train}), val ({self.val}) and test ({self.test}) must add up to 1."
            )
        return self


class Dataset(Pixels, Source):
    split: Split = Split()

    @property
    def source(self) -> Source:
        return Source(**{key: getattr(self, key) for key in Source.model_fields})

    @property
    def pixels(self) -> Pixels:
        return Pixels(**{key: getattr(self, key) for key in Pixels.model_fields})
