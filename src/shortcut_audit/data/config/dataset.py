"""Where the images are and what their metadata means."""

from pathlib import Path
from typing import Annotated, Any, Literal, Self, get_args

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
from shortcut_audit.core.user_code.functions import Function
from shortcut_audit.data.config.anatomy import Anatomy
from shortcut_audit.data.config.columns import Attribute, Columns, Filter

SAMPLE_COLUMNS = ("sample_id", "path", "label", "class_name", "group_id", "split")
# The attribute that names a sample's part, or its folder in a tree of domains.
DOMAIN = "domain"
# The column of the samples that stands in for the images.
TEXT = "text"
# This prefix and a task's name form the column of the samples that holds the task's labels.
TASK = "label:"
# This prefix and the `aggregate` form the column of the samples that names their units.
UNIT = "unit:"
Aggregate = Literal["mean", "median", "max", "min"]
RESERVED_COLUMNS = (*SAMPLE_COLUMNS, TEXT, "reason")
Fact = Literal[
    "dicom-manufacturer",
    "dicom-model",
    "dicom-institution",
    "dicom-station",
    "dicom-software",
    "dicom-detector",
    "file-format",
    "file-size",
    "file-shape",
    "file-mode",
    "file-depth",
    "file-compression",
    "file-profile",
    "volume-thickness",
    "volume-orientation",
    "volume-range",
]
FACTS: tuple[Fact, ...] = get_args(Fact)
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


def _tasks_from_names(value: Any) -> Any:
    names = [value] if isinstance(value, str) else value
    return {str(name): str(name) for name in names} if isinstance(names, list) else value


class Phantom(Settings):
    patients: int = Field(3000, ge=20)
    seed: int = 0
    """The number of patients, and their own seed."""


class Origin(Settings):
    """One folder of images, and how its rows are found."""

    format: FormatName = "table"
    """A named format gives defaults for the other keys."""
    root: Path | None = None
    """The folder of the images."""
    metadata: Path | Annotated[list[Path], Field(min_length=1)] | None = None
    """The table within `root`. Several are stacked, and get the columns `folder` and, if their
    paths name one, `split`."""
    reader: Function | None = None
    """Your function that replaces `metadata`: `readers.py:read`."""
    sheet: str | None = None
    encoding: str | None = None
    decimal: Literal[".", ","] | None = None
    """The table's sheet, encoding and decimal mark, if they are not detected."""
    layout: str | None = None
    """The levels of `folders`, such as `domain/class`, if they are not detected."""
    columns: Columns = Columns()
    """Which column holds what."""
    aggregate: Aggregate | None = None
    """Combines the probabilities of a unit's images."""
    path_template: str | None = None
    """Builds paths from columns: `part_*/{id}.jpg`. `**/` stands for any folders."""
    volumes: bool = False
    """Each path is a NIfTI file or a folder of DICOM slices."""
    allow_outside_root: bool = False
    """Admits paths and links that leave `root`."""
    attributes: dict[Name, Attribute] = {}
    """Your name for each attribute, with its column or settings."""
    filters: Annotated[list[Filter], OneOrMany] = []
    """A list of conditions on the rows."""
    # Without `columns.label`, each label is a column of 1 and 0.
    classes: dict[str, Values] | None = None
    """Each class with its labels, in order; by default, one for each label. `"*"` is any other
    label. Rows in no class, or in several, are left out."""
    tasks: Annotated[dict[str, str], BeforeValidator(_tasks_from_names)] = {}
    """A multi-label model's findings, as labels or columns of 1 and 0. `{Effusion: y_3}` renames
    one."""
    label_separator: Annotated[str, StringConstraints(strip_whitespace=False)] | None = None
    """Splits cells with several labels, unless it is `none`."""
    uncertain: Literal["positive", "negative", "unlabelled", "drop"] | None = None
    """What the label -1 means."""
    blank: Literal["negative", "no_finding", "unlabelled", "drop"] | None = None
    """A blank label is `negative`, `unlabelled` or a row to `drop`. `no_finding` makes it negative
    where `No Finding` is 1, and drops the rest."""
    split_map: dict[str, Literal["train", "val", "test", "drop"]] = {}
    """Maps a supplied split's unusual values to `train`, `val`, `test` or `drop`."""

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
        return {label: name for name, labels in (self.classes or {}).items() for label in labels}

    @property
    def case(self) -> tuple[Any, ...]:
        """What a case is made of, which all parts of a dataset share."""
        return self.aggregate, self.volumes, self.columns.views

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
        first = f"{{{self.columns.path}}}"
        if self.columns.views and first not in (self.path_template or first):
            raise ValueError(f"`path_template` has to name the first view, as {first}.")
        if bool(self.columns.unit) != bool(self.aggregate):
            raise ValueError(
                "`unit` and `aggregate` go together. Say which images are decided on as one, and "
                "whether that is by the mean, median, max or min of their scores."
            )
        if taken := [name for name in self.attributes if name in RESERVED_COLUMNS]:
            raise ValueError(f"{listing(taken)} is a reserved column name: rename the attribute.")
        keys = [key for v in (self.classes or {}).values() for key in set(map(value_key, v))]
        if shared := sorted({key for key in keys if keys.count(key) > 1}):
            raise ValueError(f"the label {listing(shared)} is in two classes: keep it in one.")
        return self


class Part(Origin):
    name: Name
    """Its value of the attribute `domain`. It also takes the keys from `format` to `split_map`."""


class Source(Origin):
    """The part of `dataset` that decides which rows there are."""

    parts: Annotated[list[Part], OneOrMany] = []
    """A list of datasets within `root` to combine."""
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
            if part.case != self.case:
                raise ValueError("set `aggregate`, `volumes` and `columns.views` beside `parts`.")
            if part.is_text:
                raise ValueError("texts cannot come in `parts`: join their tables into one.")
            if DOMAIN in part.attributes:
                raise ValueError(f"the attribute {DOMAIN!r} names the parts: rename yours.")
        return self

    @property
    def is_table_alone(self) -> bool:
        """Whether no column names an image, so that each row is a sample."""
        named = self.columns.path or self.path_template or self.is_text or self.parts
        return self.format == "table" and not named

    @property
    def whole_parts(self) -> list[Part]:
        """The parts, completed with the keys that stand beside `parts`.

        Their roots stay relative.
        """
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
    """The side in pixels."""
    channels: Literal["auto", "grey", "colour"] = "auto"
    """`grey` or `colour`; `auto` is grey if every image is."""
    resize: Resize = "squash"
    """How an image is made square."""
    # Any part of the square beyond the image is black.
    window: ImageSize | None = None
    """The side of a central square to cut out first, in the file's pixels. It rules out
    `anatomy`."""
    full_scale: bool = False
    """Makes each image's brightest pixel white."""
    # The region is 4-connected, and above grey level 5.
    largest_region: bool = False
    """Blacks out all but a mammogram's largest region."""
    bit_depth: Annotated[int, Field(ge=8, le=16)] | None = None
    """The bits in use in 16-bit images, if they are not inferred."""
    max_unreadable: Fraction = 0.05
    """The largest share of unusable images."""


class Split(Settings):
    train: Fraction = 0.65
    val: Fraction = 0.15
    test: float = Field(0.2, gt=0, le=1)
    """The shares, which add up to 1."""

    @model_validator(mode="before")
    @classmethod
    def _all_test(cls, value: Any) -> Any:
        is_all_test = str(value).lower() == "test" or value in [
            {"test": spelling} for spelling in (1, "1", "1.0")
        ]
        return {"train": 0, "val": 0, "test": 1} if is_all_test else value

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
            raise ValueError(
                "train and val must be above 0. To test on all images, write `split: test`."
            )
        return self


class Dataset(Pixels, Source):
    split: Split = Split()
    """`split: test` makes every image a test image."""
    anatomy: Anatomy | None = None
    """Where a model should look; by default, the format's own masks or boxes. `{}` turns those
    off."""
    facts: Annotated[list[Fact], OneOrMany] = list(FACTS)
    """What the files say that becomes an attribute. Leave out any that follows from the disease,
    such as a crop's size."""

    @property
    def source(self) -> Source:
        return self.part(Source)

    @property
    def pixels(self) -> Pixels:
        return self.part(Pixels)
