"""Where the images are and what their metadata means."""

from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import Field, StringConstraints, field_validator, model_validator

from shortcut_audit.core.errors import listing
from shortcut_audit.core.text import value_key
from shortcut_audit.study.anatomy import Anatomy
from shortcut_audit.study.base import (
    ImageSize,
    Name,
    OneOrMany,
    Settings,
    Share,
    Values,
    merged,
    require_distinct,
)
from shortcut_audit.study.columns import Attribute, Columns, Filter

SAMPLE_COLUMNS = ("sample_id", "path", "label", "class_name", "group_id", "split")
# The attribute that names a sample's part, or its folder in a tree of domains.
DOMAIN = "domain"
# The column of the samples that stands in for the images.
TEXT = "text"
OWN_COLUMNS = (*SAMPLE_COLUMNS, TEXT, "reason")
FormatName = Literal[
    "table",
    "folders",
    "phantom",
    "adni",
    "camelyon17",
    "celeba",
    "chexpert",
    "civilcomments",
    "embed",
    "fmow",
    "ham10000",
    "isic2019",
    "isic2020",
    "mimic-cxr",
    "morphomnist",
    "nih",
    "padchest",
    "vindr-cxr",
]


class Phantom(Settings):
    patients: int = Field(3000, ge=20)
    seed: int = 0


class Origin(Settings):
    """One folder of images, and how its rows are found."""

    format: FormatName = "table"
    root: Path | None = None
    metadata: Path | None = None
    sheet: str | None = None
    encoding: str | None = None
    decimal: Literal[".", ","] | None = None
    layout: str | None = None
    columns: Columns = Columns()
    path_template: str | None = None
    allow_outside_root: bool = False
    attributes: dict[Name, Attribute] = {}
    filters: Annotated[list[Filter], OneOrMany] = []
    classes: dict[str, Values] | None = None
    label_separator: Annotated[str, StringConstraints(strip_whitespace=False)] | None = None
    uncertain: Literal["positive", "negative", "unlabelled", "drop"] | None = None
    blank: Literal["negative", "no_finding", "unlabelled", "drop"] | None = None
    split_map: dict[str, Literal["train", "val", "test", "drop"]] = {}

    @field_validator("root")
    @classmethod
    def _from_home(cls, root: Path | None) -> Path | None:
        return root and root.expanduser()

    @property
    def is_text(self) -> bool:
        return bool(self.columns.text) or self.format == "civilcomments"

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.is_text and (self.columns.path or self.path_template):
            raise ValueError("samples are images or texts: name a `path` or a `text`, not both.")
        if self.columns.text and self.format not in ("table", "civilcomments"):
            raise ValueError(f"the format {self.format!r} has images: remove `columns.text`.")
        if taken := [name for name in self.attributes if name in OWN_COLUMNS]:
            raise ValueError(f"{listing(taken)} is a column of our own: rename the attribute.")
        keys = [key for v in (self.classes or {}).values() for key in set(map(value_key, v))]
        if shared := sorted({key for key in keys if keys.count(key) > 1}):
            raise ValueError(f"the label {listing(shared)} is in two classes: keep it in one.")
        return self


class Part(Origin):
    name: Name


class Source(Origin):
    """The part of `dataset` that decides which rows there are."""

    parts: Annotated[list[Part], OneOrMany] = []
    phantom: Phantom = Phantom()

    @model_validator(mode="after")
    def _complete(self) -> Self:
        if self.format != "phantom" and self.root is None:
            raise ValueError(
                f"format {self.format!r} needs `root`, the folder with the images. "
                "Set it here, or pass --config data_root=DIR."
            )
        if self.classes is not None and len(self.classes) < 2:
            raise ValueError("`classes` needs at least two classes.")
        require_distinct("the names of `parts`", (part.name for part in self.parts))
        for part in self.whole_parts:
            if "phantom" in (part.format, self.format):
                raise ValueError("the phantom cannot be joined with other datasets.")
            if part.is_text:
                raise ValueError("texts cannot come in `parts`: join their tables into one.")
            if DOMAIN in part.attributes:
                raise ValueError(f"the attribute {DOMAIN!r} names the parts: rename yours.")
        return self

    @property
    def whole_parts(self) -> list[Part]:
        """Each part with the keys that stand beside `parts`. Its root stays relative."""
        shared = self.model_dump(include=set(Origin.model_fields) - {"root"}, exclude_defaults=True)
        return [
            Part(
                **merged(shared, part.model_dump(exclude_defaults=True))
                | {"classes": part.classes or self.classes}
                | {"filters": [*self.filters, *part.filters], "root": part.root or Path()}
            )
            for part in self.parts
        ]


class Pixels(Settings):
    """The part of `dataset` that decides how a file becomes an array."""

    image_size: ImageSize = 64
    channels: Literal["auto", "grey", "colour"] = "auto"
    resize: Literal["squash", "crop", "pad"] = "squash"
    window: ImageSize | None = None
    full_scale: bool = False
    largest_region: bool = False
    bit_depth: Annotated[int, Field(ge=8, le=16)] | None = None
    max_unreadable: Share = 0.05


class Split(Settings):
    train: Share = 0.65
    val: Share = 0.15
    test: float = Field(0.2, gt=0, le=1)

    @model_validator(mode="before")
    @classmethod
    def _all_test(cls, given: Any) -> Any:
        whole = given == "test" or given in [{"test": one} for one in (1, "1", "1.0")]
        return {"train": 0, "val": 0, "test": 1} if whole else given

    @property
    def all_test(self) -> bool:
        return self.test == 1

    @model_validator(mode="after")
    def _whole(self) -> Self:
        if abs(self.train + self.val + self.test - 1) > 1e-6:
            raise ValueError(
                f"train ({self.train}), val ({self.val}) and test ({self.test}) must add up to 1."
            )
        if not (self.all_test or (self.train and self.val)):
            raise ValueError("train and val are above 0, unless all images are: `split: test`.")
        return self


class Dataset(Pixels, Source):
    split: Split = Split()
    anatomy: Anatomy | None = None

    @property
    def source(self) -> Source:
        return self.part(Source)

    @property
    def pixels(self) -> Pixels:
        return self.part(Pixels)
