"""What the columns of a dataset's table mean."""

from itertools import pairwise
from typing import Annotated, Any, Self

from pydantic import Field, model_validator

from shortcut_audit.core.settings import Name, OneOrMany, Settings, Values, require_distinct


class Columns(Settings):
    path: str | None = None
    """The image's file."""
    text: str | None = None
    """In place of `path`, it makes this a study of texts."""
    label: str | None = None
    """The finding, or several."""
    group: str | None = None
    """The patient or lesion. Without it, each image is its own."""
    split: str | None = None
    """A supplied split."""


class Attribute(Settings):
    column: str | None = None
    """The table's."""
    map: dict[str, str | None] = {}
    """Replaces values. Others stay, unless `"*"` is mapped."""
    bins: Annotated[list[float], OneOrMany] = []
    """The borders between bins. A border belongs to the bin above it."""
    names: Annotated[list[str], OneOrMany] = []
    """The bins' names, if you want your own."""

    @model_validator(mode="before")
    @classmethod
    def _column_alone(cls, given: Any) -> Any:
        return given if isinstance(given, dict | Attribute) else {"column": given}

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
    """Looks at the cell as written."""
    attribute: Name | None = None
    """Or at the value after its map and bins."""
    keep: Values | None = None
    """`""` is a blank. A cell with several labels matches by any of them."""
    drop: Values | None = None
    """Likewise."""
    min: float | None = None
    """A bound, which is included. A blank fails."""
    max: float | None = None
    """Likewise."""
    reason: str | None = Field(None, min_length=1)
    """What the report and `excluded.parquet` say of the rows left out."""

    @model_validator(mode="after")
    def _complete(self) -> Self:
        if (self.column is None) == (self.attribute is None):
            raise ValueError("a filter names either a `column` or an `attribute`.")
        if (self.keep, self.drop, self.min, self.max) == (None,) * 4:
            raise ValueError("a filter needs `keep`, `drop`, `min` or `max`.")
        return self
