"""Settings of the marker-injection benchmark."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from shortcut_audit.study.base import Name, OneOrMany, Settings, require_distinct


class Marker(Settings):
    name: Name = "corner"
    kind: Literal["corner"] = "corner"
    size: float = Field(0.1, gt=0, le=0.5)

    def side(self, image_size: int) -> int:
        """In pixels."""
        return round(self.size * image_size)


class Shortcut(Settings):
    markers: Annotated[list[Marker], OneOrMany] = Field([Marker()], min_length=1)
    inject_p: Annotated[list[Annotated[int, Field(ge=0, le=100)]], OneOrMany] = Field(
        [0, 25, 50, 75, 100], min_length=1
    )
    marked_class: str | None = None

    @model_validator(mode="after")
    def _controlled(self) -> Self:
        require_distinct("marker names", (marker.name for marker in self.markers))
        require_distinct("injection rates", self.inject_p)
        return self

    @property
    def rates(self) -> list[int]:
        """The rates to train at, always with the unmarked control."""
        return sorted({0, *self.inject_p})
