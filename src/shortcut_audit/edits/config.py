"""The settings of markers, of the rates at which they are planted, and of perturbations."""

import re
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple, Self, get_args

from pydantic import (
    BeforeValidator,
    Field,
    NonNegativeFloat,
    PositiveFloat,
    SerializerFunctionWrapHandler,
    ValidationError,
    ValidatorFunctionWrapHandler,
    field_validator,
    model_serializer,
    model_validator,
)

from shortcut_audit.core.settings import Fraction, Name, OneOrMany, Settings, require_distinct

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
MODES = {"baseline": 0, "shortcut": 100}
Factors = Annotated[list[NonNegativeFloat], OneOrMany]
Shares = Annotated[list[Annotated[float, Field(ge=-1, le=1)]], OneOrMany]
Sigmas = Annotated[list[Annotated[float, Field(ge=-20, le=20)]], OneOrMany]

# A kind of perturbation with its strength, or the reference to a user's function.
EditSpec = tuple[str, float] | str
# The other kinds are factors or exponents, for which 1 changes nothing.
NEUTRAL = {"blur": 0, "noise": 0, "hue": 0, "white_balance": 0, "rotation": 0, "jpeg": 100}
# Routine scans have slices up to about four times as thick as the thinnest.
THICKNESSES = [2.0, 4.0]
COLOUR_KINDS = ("saturation", "hue", "white_balance")


class Marker(Settings):
    name: Name = "corner"
    """By default, the kind."""
    kind: Literal["corner", "side", "ruler", "text", "bitmap"] = "corner"
    """`corner` (a framed square), `side` (a side marker), `ruler`, `text` or `bitmap`."""
    text: str | None = Field(None, min_length=1, max_length=80)
    """The ASCII letters of `side` (by default `L`) or `text` (`PORTABLE`)."""
    # That is up to grey level 10. Empty margins are cut off.
    file: Path | None = None
    """The image of a `bitmap`. Without transparency, black is see-through."""
    size: float = Field(0.1, gt=0, le=1)
    """Its share of the width; 0.8 for `ruler`, and 0.6 for `text`."""
    position: Place | tuple[Fraction, Fraction] = "top_right"
    """A place, or the centre as shares `[x, y]`; `top` for `ruler`, and `top_left` for `text`."""
    opacity: float = Field(1, gt=0, le=1)
    # Each image always gets the same offset.
    jitter: float = Field(0, ge=0, le=0.5)
    """Its opacity, and its largest random offset as a share of the side."""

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


def _from_mode(value: Any) -> Any:
    return MODES.get(value, value) if isinstance(value, str) else value


Percent = Annotated[float, Field(ge=0, le=100), BeforeValidator(_from_mode)]


class Rates(NamedTuple):
    """The percentages of training images that carry the marker: in its class, and in the rest."""

    inject_p: float
    other_p: float

    @property
    def key(self) -> str:
        return f"p{self.inject_p:g}" + (f"-o{self.other_p:g}" if self.other_p else "")

    def variant(self, marker: str | None) -> str:
        """What paths call a model trained at these rates. All markers share the control."""
        return f"{marker}-{self.key}" if any(self) else "unmarked"

    @property
    def mode(self) -> str:
        return next((mode for mode, rate in MODES.items() if self == (rate, 0)), "injection")


CONTROL = Rates(0, 0)


class Injection(Settings):
    markers: Annotated[list[Marker], OneOrMany] = Field([Marker()], min_length=1)
    """A list of kinds, or of maps."""
    inject_p: Annotated[list[Percent], OneOrMany] = Field([0, 25, 50, 75, 100], min_length=1)
    """The percentages of the marked class that carry it in training. `baseline` (0) is always
    added, and `shortcut` is 100."""
    other_p: Annotated[list[Percent], OneOrMany] = Field([0], min_length=1)
    """The same for the other classes, combined with each `inject_p` above 0."""
    marked_class: str | None = None
    """By default, the last class."""

    @model_validator(mode="after")
    def _distinct_rates(self) -> Self:
        require_distinct("marker names", (marker.name for marker in self.markers))
        for rates in (self.inject_p, self.other_p):
            require_distinct("injection rates", (f"{rate:g}" for rate in rates))
        if any(self.other_p) and not any(self.inject_p):
            raise ValueError("`other_p` needs an `inject_p` above 0. Or change `marked_class`.")
        return self

    @property
    def strongest(self) -> Rates:
        """The rates at which the marker says most about the label."""
        return max(self.rates, key=lambda rates: (abs(rates.inject_p - rates.other_p), rates))

    @property
    def rates(self) -> list[Rates]:
        """The rates to train at, with the unmarked control first."""
        others = sorted(self.other_p)
        return [CONTROL, *(Rates(p, q) for q in others for p in sorted(self.inject_p) if p)]


class Perturbations(Settings):
    """The strengths of each classical test."""

    gamma: Annotated[list[PositiveFloat], OneOrMany] = [0.6, 0.8, 1.3, 1.7]
    contrast: Factors = [0.6, 0.8, 1.3, 1.7]
    brightness: Factors = [0.6, 0.8, 1.25, 1.5]
    """An exponent and two factors."""
    blur: Sigmas = [-1.5, -0.75, 0.75, 1.5]
    """Sigmas in pixels. Those below 0 sharpen."""
    sharpness: Factors = [0, 0.5, 2, 4]
    """Factors."""
    noise: Shares = [-0.05, -0.02, 0.02, 0.05]
    """Standard deviations. Those below 0 smooth."""
    saturation: Factors = [0.8, 1.25]
    hue: Annotated[list[Annotated[float, Field(ge=-0.5, le=0.5)]], OneOrMany] = [-0.02, 0.02]
    """Factors, and shares of the colour circle."""
    white_balance: Shares = [-0.03, 0.03]
    """The shares by which red rises and blue falls."""
    jpeg: Annotated[list[Annotated[int, Field(ge=1, le=100)]], OneOrMany] = [75, 90]
    rotation: Annotated[list[Annotated[float, Field(ge=-180, le=180)]], OneOrMany] = [-5, 5]
    """Qualities, and degrees anticlockwise."""
    thickness: Annotated[list[Annotated[float, Field(ge=1)]], OneOrMany] = []
    """Factors for a volume's slices. Volumes get 2 and 4 by default, and no JPEG."""

    @model_validator(mode="after")
    def _distinct(self) -> Self:
        require_distinct("strengths", (name_of(kind, s) for kind, own in self for s in own))
        return self

    @model_serializer(mode="wrap")
    def _only_declared(self, handler: SerializerFunctionWrapHandler) -> dict[str, Any]:
        """Defaults that were written down would count as declared when they are read again."""
        return {kind: own for kind, own in handler(self).items() if kind not in self.undeclared}

    @property
    def undeclared(self) -> list[str]:
        """The kinds whose keys the user did not write."""
        return [kind for kind, _ in self if kind not in self.model_fields_set]

    @property
    def for_volumes(self) -> Self:
        defaults = {"thickness": THICKNESSES, "jpeg": []}
        return self.model_copy(update={k: defaults[k] for k in self.undeclared if k in defaults})

    @property
    def tests(self) -> dict[str, tuple[str, float]]:
        """Each kind and strength, under the name that tables give it."""
        return {name_of(kind, s): (kind, s) for kind, strengths in self for s in strengths}


def name_of(kind: str, strength: float) -> str:
    return f"{kind}={strength:g}"


def neutral(kind: str) -> float:
    """The strength that changes nothing."""
    return NEUTRAL.get(kind, 1)


def side_of(kind: str, strength: float) -> str:
    """Names a kind with the direction in which the strength takes it, such as `gamma<1`."""
    return f"{kind}{'<' if strength < neutral(kind) else '>'}{neutral(kind):g}"


def perturbation_in(test: str) -> tuple[str, float] | None:
    """Returns the kind and the strength in a test's name, if it is a perturbation."""
    kind, _, strength = test.partition("=")
    is_known = kind in Perturbations.model_fields and re.fullmatch(
        r"-?\d*\.?\d+(e[+-]?\d+)?", strength
    )
    return (kind, float(strength)) if is_known else None


class Spread(Settings):
    """How far real images vary, in the strengths of the perturbations that were not declared."""

    # The kind and the greatest strength that real images show, under the name of each side.
    edges: dict[str, tuple[str, float]] = {}
    # The number of images that were measured.
    images: int = 0

    @property
    def tests(self) -> dict[str, tuple[str, float]]:
        """The edges that change an image, under the names of their tests."""
        return {
            name_of(kind, s): (kind, s) for kind, s in self.edges.values() if s != neutral(kind)
        }

    def side_of(self, test: str) -> str | None:
        """Returns the test's side, if the spread was measured there."""
        perturbation = perturbation_in(test)
        side = side_of(*perturbation) if perturbation else None
        return side if side in self.edges else None

    def excludes(self, test: str) -> bool:
        """Whether the test is a default perturbation that is stronger than real images show."""
        side = self.side_of(test)
        return side is not None and distance(test) > distance(name_of(*self.edges[side]))


NO_SPREAD = Spread()


def distance(test: str) -> float:
    """How far a perturbation's strength lies from the one that changes nothing."""
    kind, _, strength = test.partition("=")
    return abs(float(strength) - neutral(kind))


def strongest_like(test: str, tests: Iterable[str]) -> str:
    """The strongest of the tests that go the same way as this one. Another edit is its own."""
    if not (own := perturbation_in(test)):
        return test
    sides = {name: side_of(*edit) for name in tests if (edit := perturbation_in(name))}
    return max((name for name, side in sides.items() if side == side_of(*own)), key=distance)
