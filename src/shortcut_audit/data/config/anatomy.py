"""Where a dataset marks the anatomy that a model should look at."""

from pathlib import Path
from typing import Self

from pydantic import PositiveFloat, model_validator

from shortcut_audit.core.settings import Settings


class Boxes(Settings):
    table: Path
    """The table of boxes, with one row per box."""
    image: str
    """The column of the box table that names the image."""
    label: str | None = None
    """The column of the box table that holds each box's label. A box counts only if its label,
    after `map`, belongs to the image's class, or to a task that the image is positive for."""
    map: dict[str, str] = {}
    """Replaces values of the box table's `label` column."""
    xywh: tuple[str, str, str, str] | None = None
    """The four columns of a box: its top left corner, then its size."""
    xyxy: tuple[str, str, str, str] | None = None
    """The four columns of a box, in place of `xywh`: its top left corner, then its bottom right
    corner."""
    frame: PositiveFloat | None = None
    """The side of the square that the coordinates refer to, or 1 if they are fractions of the
    image. By default, they are the image's own pixels."""

    @model_validator(mode="after")
    def _one_notation(self) -> Self:
        if (self.xywh is None) == (self.xyxy is None):
            raise ValueError("name the four columns of a box in either `xywh` or `xyxy`.")
        return self


class Anatomy(Settings):
    masks: str | None = None
    """The template of each mask's path within `root`. `{folder}` is the image's folder, and
    `{stem}` its name without the suffix. Pixels that are not 0 are inside the anatomy."""
    boxes: Boxes | None = None
    """Bounding boxes that mark the anatomy, in place of `masks`."""

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        if self.masks and self.boxes:
            raise ValueError("give `masks` or `boxes`, not both.")
        return self
