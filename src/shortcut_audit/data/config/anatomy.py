"""Where a dataset marks the anatomy that a model should look at."""

from pathlib import Path
from typing import Self

from pydantic import PositiveFloat, model_validator

from shortcut_audit.core.settings import Settings


class Boxes(Settings):
    table: Path
    """It has a row a box."""
    image: str
    """Its column that names the image."""
    label: str | None = None
    """A box counts only if this column, after the `map`, has a label of the image's class."""
    map: dict[str, str] = {}
    """Replaces values of that column."""
    xywh: tuple[str, str, str, str] | None = None
    """The four columns of a box: its top left corner, then its size."""
    xyxy: tuple[str, str, str, str] | None = None
    """Or its top left corner, then its other corner."""
    frame: PositiveFloat | None = None
    """The side of the square that the coordinates refer to: 1 for shares. By default, the image's
    own pixels."""

    @model_validator(mode="after")
    def _one_notation(self) -> Self:
        if (self.xywh is None) == (self.xyxy is None):
            raise ValueError("name the four columns of a box in either `xywh` or `xyxy`.")
        return self


class Anatomy(Settings):
    masks: str | None = None
    """The path within `root`, from the image's `{folder}` and its name without the suffix,
    `{stem}`. What is not 0 is inside."""
    boxes: Boxes | None = None
    """In place of masks."""

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        if self.masks and self.boxes:
            raise ValueError("give `masks` or `boxes`, not both.")
        return self
