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
    """What paths and tables call the marker. By default, it is the marker's kind."""
    kind: Literal["corner", "side", "ruler", "text", "bitmap"] = "corner"
    """What the marker shows. `corner` is a framed square, and `side` a radiographic side marker."""
    text: str | None = Field(None, min_length=1, max_length=80)
    """The ASCII letters of a `side` marker (by default `L`) or a `text` marker (by default
    `PORTABLE`)."""
    file: Path | None = None
    """The image file of a `bitmap` marker. If the file has no transparency, pixels brighter than
    grey level 10 are opaque. Empty margins are cut off."""
    size: float = Field(0.1, gt=0, le=1)
    """The marker's width, as a share of the image's width. The default is 0.8 for `ruler`, and 0.6
    for `text`."""
    position: Place | tuple[Fraction, Fraction] = "top_right"
    """A named place, or the marker's centre as `[x, y]` in shares of the image from the top left.
    The default is `top` for `ruler`, and `top_left` for `text`."""
    opacity: float = Field(1, gt=0, le=1)
    """The marker's opacity. At 1, the marker hides what is beneath it."""
    jitter: float = Field(0, ge=0, le=0.5)
    """Moves the marker at random by up to this share of the image's side. Each image always gets
    the same offset."""

    @model_validator(mode="before")
    @classmethod
    def _by_kind(cls, settings: Any) -> Any:
        if isinstance(settings, str):
            settings = {"kind": settings}
        if not isinstance(settings, dict):
            return settings
        kind = str(settings.get("kind") or ("bitmap" if settings.get("file") else "corner")).lower()
        stated = {key: value for key, value in settings.items() if value is not None}
        return {"name": kind, "kind": kind, **DEFAULTS_BY_KIND.get(kind, {}), **stated}

    @field_validator("position", mode="wrap")
    @classmethod
    def _a_place(cls, position: Any, handler: ValidatorFunctionWrapHandler) -> Any:
        try:
            return handler("centre" if str(position).lower() == "center" else position)
        except ValidationError:
            places = ", ".join(get_args(Place))
            raise ValueError(f"{position!r} is none of {places}, nor [x, y] from 0 to 1.") from None

    @model_validator(mode="after")
    def _fits_the_kind(self) -> Self:
        if (self.kind == "bitmap") != (self.file is not None):
            raise ValueError("a marker of kind 'bitmap' needs a `file`, and no other takes one.")
        if self.text and self.kind not in ("side", "text"):
            raise ValueError("only markers of kind 'side' and 'text' take a `text`.")
        if self.text and not (self.text.isascii() and self.text.isprintable()):
            raise ValueError("`text` is one line of ASCII. Draw other letters in a bitmap.")
        return self
