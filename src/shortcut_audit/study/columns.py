"""What the columns of a dataset's table mean."""

from itertools import pairwise
from typing import Annotated, Any, Self

from pydantic import Field, model_validator

from shortcut_audit.study.base import Name, OneOrMany, Settings, Values, require_distinct


class Columns(Settings):
    path: str | None = None
    text: str | None = None
    label: str | None = None
    group: str | None = None
    split: str | None = None


class Attribute(Settings):
    column: str | None = None
    map: dict[str, str | None] = {}
    bins: Annotated[list[float], OneOrMany] = []
    names: Annotated[list[str], OneOrMany] = []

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
    attribute: Name | None = None
    keep: Values | None = None
    drop: Values | None = None
    min: float | None = None
    max: float | None = None
    reason: str | None = Field(None, min_length=1)

    @model_validator(mode="after")
    def _complete(self) -> Self:
        if (self.column is None) == (self.attribute is None):
            raise ValueError("a filter names either a `column` or an `attribute`.")
        if (self.keep, self.drop, self.min, self.max) == (None,) * 4:
            raise ValueError("a filter needs `keep`, `drop`, `min` or `max`.")
        return self
