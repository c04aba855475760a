"""What the columns of a dataset's table mean, and where a model's training data is listed."""

from itertools import pairwise
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import Field, model_validator

from shortcut_audit.core.settings import Name, OneOrMany, Settings, Values, require_distinct

# The views share one picture, in which more would be too small.
MOST_VIEWS = 8


class Columns(Settings):
    path: str | None = None
    """The image's file."""
    views: Annotated[list[str], Field(min_length=2, max_length=MOST_VIEWS)] | None = None
    """The files of a case's several images, in place of `path`."""
    text: str | None = None
    """The text, in place of `path`."""
    label: str | None = None
    """One label or several."""
    group: str | None = None
    """The patient or lesion; by default, each image is its own."""
    unit: Values | None = None
    """What one decision is made for: an exam, or `[Patient, Side]`."""
    split: str | None = None
    """A supplied split."""

    @model_validator(mode="before")
    @classmethod
    def _first_view(cls, raw: Any) -> Any:
        if not (isinstance(raw, dict) and isinstance(views := raw.get("views"), list) and views):
            return raw
        require_distinct("`views`", views)
        if raw.get("path") not in (None, views[0]):
            raise ValueError("`views` lists all of a case's images: remove `path`.")
        return raw | {"path": views[0]}

    @property
    def names(self) -> list[str]:
        listed = (own if isinstance(own, list) else [own] for _, own in self)
        return [name for own in listed for name in own if name]


class Attribute(Settings):
    column: str | None = None
    """The column that holds it."""
    map: dict[str, str | None] = {}
    """Replaces values. `"*"` is any other value."""
    bins: Annotated[list[float], OneOrMany] = []
    names: Annotated[list[str], OneOrMany] = []
    """The borders between bins, and the bins' names. A border belongs to the bin above."""

    @model_validator(mode="before")
    @classmethod
    def _column_alone(cls, value: Any) -> Any:
        return value if isinstance(value, dict | Attribute) else {"column": value}

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if any(low >= high for low, high in pairwise(self.bins)):
            raise ValueError("`bins` lists the borders between the bins, in rising order.")
        if self.names and (not self.bins or len(self.names) != len(self.bins) + 1):
            raise ValueError("`names` needs one more entry than `bins` has borders.")
        require_distinct("the values that `map` replaces", self.map)
        return self


class Filter(Settings):
    """A condition that a row must meet."""

    column: str | None = None
    attribute: Name | None = None
    """A column as it is written, or an attribute after its `map` and `bins`."""
    keep: Values | None = None
    drop: Values | None = None
    """Lists of values. `""` is a blank, and any of a cell's labels can match."""
    min: float | None = None
    max: float | None = None
    """The range to keep, which leaves out blanks."""
    reason: str | None = Field(None, min_length=1)
    """What the report says of the excluded rows."""

    @model_validator(mode="after")
    def _complete(self) -> Self:
        if (self.column is None) == (self.attribute is None):
            raise ValueError("a filter names either a `column` or an `attribute`.")
        if (self.keep, self.drop, self.min, self.max) == (None,) * 4:
            raise ValueError("a filter needs `keep`, `drop`, `min` or `max`.")
        return self


class TrainedOn(Settings):
    table: Path
    column: str | None = None
    """The table, and its column of groups (or else images), by default named as in the dataset."""

    @model_validator(mode="before")
    @classmethod
    def _table_alone(cls, value: Any) -> Any:
        return value if isinstance(value, dict | TrainedOn) else {"table": value}
