"""Where a dataset marks the anatomy that a model should look at."""

from pathlib import Path
from typing import Self

from pydantic import PositiveFloat, model_validator

from shortcut_audit.core.settings import Settings


class Boxes(Settings):
    table: Path
    image: str
    """A table of boxes, and its column that names the image."""
    label: str | None = None
    map: dict[str, str] = {}
    """The column of labels, and replacements for its values. A box counts only for its image's
    class or positive tasks."""
    xywh: tuple[str, str, str, str] | None = None
    xyxy: tuple[str, str, str, str] | None = None
    """Four columns: the top left corner, then the size or the opposite corner."""
    frame: PositiveFloat | None = None
    """The side that the coordinates refer to, or 1 for fractions; by default, the image's own."""

    @model_validator(mode="after")
    def _one_notation(self) -> Self:
        if (self.xywh is None) == (self.xyxy is None):
            raise ValueError("name the four columns of a box in either `xywh` or `xyxy`.")
        return self


class Anatomy(Settings):
    masks: str | None = None
    """A path template within `root`, with the image's `{folder}` and `{stem}`. Pixels that are not
    0 are inside."""
    boxes: Boxes | None = None
    """Bounding boxes, in place of `masks`."""

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        if self.masks and self.boxes:
            raise ValueError("give `masks` or `boxes`, not both.")
        return self
