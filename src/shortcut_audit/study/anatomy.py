"""Where a dataset marks the anatomy that a model should look at."""

from pathlib import Path
from typing import Self

from pydantic import PositiveFloat, model_validator

from shortcut_audit.study.base import Settings


class Boxes(Settings):
    table: Path
    image: str
    label: str | None = None
    map: dict[str, str] = {}
    xywh: tuple[str, str, str, str] | None = None
    xyxy: tuple[str, str, str, str] | None = None
    # The side of the square that the coordinates refer to, if not the image's own pixels.
    frame: PositiveFloat | None = None

    @model_validator(mode="after")
    def _one_notation(self) -> Self:
        if (self.xywh is None) == (self.xyxy is None):
            raise ValueError("name the four columns of a box in either `xywh` or `xyxy`.")
        return self


class Anatomy(Settings):
    masks: str | None = None
    boxes: Boxes | None = None

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        if self.masks and self.boxes:
            raise ValueError("give `masks` or `boxes`, not both.")
        return self
