"""Where the images are and what their metadata means."""

from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, StringConstraints, field_validator, model_validator

from shortcut_audit.core.errors import listing
from shortcut_audit.core.settings import (
    Fraction,
    ImageSize,
    Name,
    OneOrMany,
    Settings,
    Values,
    merged,
    require_distinct,
)
from shortcut_audit.core.text import value_key
from shortcut_audit.core.user_code.references import Function
from shortcut_audit.data.config.anatomy import Anatomy
from shortcut_audit.data.config.columns import Attribute, Columns, Filter

SAMPLE_COLUMNS = ("sample_id", "path", "label", "class_name", "group_id", "split")
# The attribute that names a sample's part, or its folder in a tree of domains.
DOMAIN = "domain"
# The column of the samples that stands in for the images.
TEXT = "text"
# Before a task's name, the column of the samples with its labels.
TASK = "label:"
OWN_COLUMNS = (*SAMPLE_COLUMNS, TEXT, "reason")
Resize = Literal["squash", "crop", "pad"]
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


def _each_its_own(given: Any) -> Any:
    names = [given] if isinstance(given, str) else given
    return {str(name): str(name) for name in names} if isinstance(names, list) else given


class Phantom(Settings):
    patients: int = Field(3000, ge=20)
    """How many are drawn."""
    seed: int = 0
    """Decides them, whatever the study's seed is."""


class Origin(Settings):
    """One folder of images, and how its rows are found."""

    format: FormatName = "table"
    """A named format fills in the keys below; what you set wins."""
    root: Path | None = None
    """The folder that holds the images."""
    metadata: Path | Annotated[list[Path], Field(min_length=1)] | None = None
    """The table, within `root`. Several are joined, and get the column `folder`, and `split` if
    their paths name one."""
    reader: Function | None = None
    """In place of `metadata`, your function from `root` to a pandas DataFrame with a row for each
    image: `readers.py:read`. The other keys name its columns."""
    sheet: str | None = None
    """The workbook's sheet, if it is not detected."""
    encoding: str | None = None
    """The table's text encoding, if it is not detected."""
    decimal: Literal[".", ","] | None = None
    """The table's decimal mark, if it is not detected."""
    layout: str | None = None
    """For `folders`, what each level stands for, if it is not detected: `domain/class`."""
    columns: Columns = Columns()
    """The table's columns."""
    path_template: str | None = None
    """Builds the path from columns: `part_*/{id}.jpg`. `**/` stands for any folders."""
    allow_outside_root: bool = False
    """Admits paths and links that leave `root`."""
    attributes: dict[Name, Attribute] = {}
    """Your name for an attribute, and its column or its settings."""
    filters: Annotated[list[Filter], OneOrMany] = []
    """Conditions that a row must meet."""
    classes: dict[str, Values] | None = None
    """Each class with its labels, in the order of the label index; by default, one for each label.
    `"*"` stands for any other label. Rows in no class, or in several, are left out. Without
    `columns.label`, each label is a column of 1 and 0."""
    tasks: Annotated[dict[str, str], BeforeValidator(_each_its_own)] = {}
    """In place of `classes`, the findings of a multi-label model. Each is a column of 1 and 0, or
    one of the labels in `columns.label`. `{Effusion: y_3}` gives it another name."""
    label_separator: Annotated[str, StringConstraints(strip_whitespace=False)] | None = None
    """Splits cells that hold several labels. `none` says that each cell is one label."""
    uncertain: Literal["positive", "negative", "unlabelled", "drop"] | None = None
    """What the label -1 means."""
    blank: Literal["negative", "no_finding", "unlabelled", "drop"] | None = None
    """What a blank label means. `no_finding` is negative where the column `No Finding` is 1, and
    else dropped."""
    split_map: dict[str, Literal["train", "val", "test", "drop"]] = {}
    """What the values of a supplied split mean, beyond the usual words: `{holdout: test}`."""

    @field_validator("root")
    @classmethod
    def _from_home(cls, root: Path | None) -> Path | None:
        return root and root.expanduser()

    @property
    def tables(self) -> list[Path]:
        return [self.metadata] if isinstance(self.metadata, Path) else self.metadata or []

    @property
    def class_of(self) -> dict[str, str]:
        """Each label that `classes` lists, with its class."""
        return {label: name for name, own in (self.classes or {}).items() for label in own}

    @property
    def is_text(self) -> bool:
        return bool(self.columns.text) or self.format == "civilcomments"

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.reader and (self.metadata or self.format != "table"):
            raise ValueError("a `reader` makes the table: remove `metadata` and `format`.")
        if self.is_text and (self.columns.path or self.path_template):
            raise ValueError("samples are images or texts: name a `path` or a `text`, not both.")
        if self.columns.text and self.format not in ("table", "civilcomments"):
            raise ValueError(f"the format {self.format!r} has images: remove `columns.text`.")
        if self.tasks and (self.classes or self.is_text or self.format == "phantom"):
            raise ValueError("`tasks` are for a table of images, in place of `classes`: keep one.")
        require_distinct("`tasks`", self.tasks)
        if taken := [name for name in self.attributes if name in OWN_COLUMNS]:
            raise ValueError(f"{listing(taken)} is a column of our own: rename the attribute.")
        keys = [key for v in (self.classes or {}).values() for key in set(map(value_key, v))]
        if shared := sorted({key for key in keys if keys.count(key) > 1}):
            raise ValueError(f"the label {listing(shared)} is in two classes: keep it in one.")
        return self


class Part(Origin):
    name: Name
    """Its value of the attribute `domain`. A part also takes the keys from `format` to
    `split_map`."""


class Source(Origin):
    """The part of `dataset` that decides which rows there are."""

    parts: Annotated[list[Part], OneOrMany] = []
    """Several datasets. Their roots lie within `root`."""
    phantom: Phantom = Phantom()
    """The synthetic images of that format."""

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
            if list(part.tasks) != list(self.tasks):
                raise ValueError("all parts have the same `tasks`: list them beside `parts`.")
            if part.is_text:
                raise ValueError("texts cannot come in `parts`: join their tables into one.")
            if DOMAIN in part.attributes:
                raise ValueError(f"the attribute {DOMAIN!r} names the parts: rename yours.")
        return self

    @property
    def is_table_alone(self) -> bool:
        """No column names an image, so each row is a sample."""
        named = self.columns.path or self.path_template or self.is_text or self.parts
        return self.format == "table" and not named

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
    """The side of the square images."""
    channels: Literal["auto", "grey", "colour"] = "auto"
    """`auto` is grey if every image is."""
    resize: Resize = "squash"
    """`crop` takes the central square, and `pad` adds black."""
    window: ImageSize | None = None
    """First cuts out a central square of this many of the file's pixels. What lies beyond the image
    is black. Not with `anatomy`."""
    full_scale: bool = False
    """Multiplies each 8-bit picture so that its brightest pixel is white."""
    largest_region: bool = False
    """For mammograms: blacks out all but the largest 4-connected region above grey level 5."""
    bit_depth: Annotated[int, Field(ge=8, le=16)] | None = None
    """The bits in use in 16-bit images. By default, inferred."""
    max_unreadable: Fraction = 0.05
    """The run stops if a larger share of the images cannot be used."""


class Split(Settings):
    train: Fraction = 0.65
    """Networks learn from this share."""
    val: Fraction = 0.15
    """It chooses their epochs and thresholds."""
    test: float = Field(0.2, gt=0, le=1)
    """It gives the results."""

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
    """`split: test` makes every image a test image, for finished models."""
    anatomy: Anatomy | None = None
    """Masks or boxes that mark where a model should look. By default, the format's."""

    @property
    def source(self) -> Source:
        return self.part(Source)

    @property
    def pixels(self) -> Pixels:
        return self.part(Pixels)
