"""What a planted marker looks like, and where it goes."""

from pathlib import Path
from typing import Any, Literal, Self, get_args

from pydantic import (
    Field,
    ValidationError,
    ValidatorFunctionWrapHandler,
    field_validator,
    model_validator,
)

from shortcut_audit.core.settings import Fraction, Name, Settings

Place = Literal[
    "top_left",
    "top",
    "top_right",
    "left",
    "centre",
    "right",
    "bottom_left",
    "bottom",
    "bottom_right",
]
DEFAULTS_BY_KIND: dict[str, dict[str, Any]] = {
    "side": {"text": "L"},
    "ruler": {"size": 0.8, "position": "top"},
    "text": {"size": 0.6, "position": "top_left", "text": "PORTABLE"},
}


class Marker(Settings):
    name: Name = "corner"
    """By default, the kind."""
    kind: Literal["corner", "side", "ruler", "text", "bitmap"] = "corner"
    """`corner` is a framed square, and `side` a radiographic side marker."""
    text: str | None = Field(None, min_length=1, max_length=80)
    """The ASCII letters of `side` (`L`) and `text` (`PORTABLE`)."""
    file: Path | None = None
    """The bitmap. Without transparency, what is brighter than grey level 10 is opaque. Empty
    margins are cut off."""
    size: float = Field(0.1, gt=0, le=1)
    """Its width, as a share of the image's. `ruler` has 0.8, and `text` 0.6."""
    position: Place | tuple[Fraction, Fraction] = "top_right"
    """A place, or its centre as `[x, y]` from the top left, in shares. `ruler` has `top`, and
    `text` `top_left`."""
    opacity: float = Field(1, gt=0, le=1)
    """1 hides what is beneath."""
    jitter: float = Field(0, ge=0, le=0.5)
    """Moves it by up to this share of the side. An image keeps its own draw."""

    @model_validator(mode="before")
    @classmethod
    def _by_kind(cls, given: Any) -> Any:
        if isinstance(given, str):
            given = {"kind": given}
        if not isinstance(given, dict):
            return given
        kind = str(given.get("kind") or ("bitmap" if given.get("file") else "corner"))
        stated = {key: value for key, value in given.items() if value is not None}
        return {"name": kind, "kind": kind, **DEFAULTS_BY_KIND.get(kind, {}), **stated}

    @field_validator("position", mode="wrap")
    @classmethod
    def _a_place(cls, given: Any, check: ValidatorFunctionWrapHandler) -> Any:
        try:
            return check("centre" if given == "center" else given)
        except ValidationError:
            places = ", ".join(get_args(Place))
            raise ValueError(f"{given!r} is none of {places}, nor [x, y] from 0 to 1.") from None

    @model_validator(mode="after")
    def _fits_the_kind(self) -> Self:
        if (self.kind == "bitmap") != (self.file is not None):
            raise ValueError("a marker of kind 'bitmap' needs a `file`, and no other takes one.")
        if self.text and self.kind not in ("side", "text"):
            raise ValueError("only markers of kind 'side' and 'text' take a `text`.")
        if self.text and not (self.text.isascii() and self.text.isprintable()):
            raise ValueError("`text` is one line of ASCII. Draw other letters in a bitmap.")
        return self
