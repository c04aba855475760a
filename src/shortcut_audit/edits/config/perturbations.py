"""The perturbations that a model is tested under, and their strengths."""

from typing import Annotated, Self

from pydantic import Field, NonNegativeFloat, PositiveFloat, model_validator

from shortcut_audit.core.settings import OneOrMany, Settings, require_distinct

Factors = Annotated[list[NonNegativeFloat], OneOrMany]

# A kind of perturbation with its strength, or the reference to a user's function.
EditSpec = tuple[str, float] | str
COLOUR_KINDS = ("saturation", "hue", "white_balance")


class Perturbations(Settings):
    """The strengths of each classical test."""

    gamma: Annotated[list[PositiveFloat], OneOrMany] = [0.6, 0.8, 1.3, 1.7]
    """The exponents of gamma correction. 1 changes nothing."""
    contrast: Factors = [0.6, 0.8, 1.3, 1.7]
    """The factors by which contrast is scaled. 1 changes nothing."""
    brightness: Factors = [0.6, 0.8, 1.25, 1.5]
    """The factors by which brightness is scaled. 1 changes nothing."""
    blur: Annotated[list[Annotated[float, Field(ge=-20, le=20)]], OneOrMany] = [
        -1.5,
        -0.75,
        0.75,
        1.5,
    ]
    """The sigmas of Gaussian blur, in pixels. A value below 0 sharpens."""
    sharpness: Factors = [0, 0.5, 2, 4]
    """The factors by which sharpness is scaled. 1 changes nothing."""
    noise: Annotated[list[Annotated[float, Field(ge=-1, le=1)]], OneOrMany] = [
        -0.05,
        -0.02,
        0.02,
        0.05,
    ]
    """The standard deviations of Gaussian noise. A value below 0 smooths."""
    saturation: Factors = [0.8, 1.25]
    """The factors by which saturation is scaled. 1 changes nothing, and grey images never
    change."""
    hue: Annotated[list[Annotated[float, Field(ge=-0.5, le=0.5)]], OneOrMany] = [-0.02, 0.02]
    """The rotations of hue, as shares of the colour circle."""
    white_balance: Annotated[list[Annotated[float, Field(ge=-1, le=1)]], OneOrMany] = [-0.03, 0.03]
    """The shares by which red is raised and blue is lowered."""
    jpeg: Annotated[list[Annotated[int, Field(ge=1, le=100)]], OneOrMany] = [75, 90]
    """The qualities of JPEG compression. 100 changes nothing."""
    rotation: Annotated[list[Annotated[float, Field(ge=-180, le=180)]], OneOrMany] = [-5, 5]
    """The angles of rotation, in degrees anticlockwise. The image is mirrored into the corners."""

    @model_validator(mode="after")
    def _distinct(self) -> Self:
        require_distinct(
            "strengths", (name_of(kind, s) for kind, strengths in self for s in strengths)
        )
        return self

    @property
    def tests(self) -> dict[str, tuple[str, float]]:
        """Each kind and strength, under the name that tables give it."""
        return {name_of(kind, s): (kind, s) for kind, strengths in self for s in strengths}


def name_of(kind: str, strength: float) -> str:
    return f"{kind}={strength:g}"


def neutral(kind: str) -> float:
    """The strength that changes nothing."""
    return {"blur": 0, "noise": 0, "hue": 0, "white_balance": 0, "rotation": 0, "jpeg": 100}.get(
        kind, 1
    )
