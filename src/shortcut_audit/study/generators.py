"""Settings of the counterfactual generators, one class a kind."""

from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, PositiveFloat, model_validator

from shortcut_audit.core.errors import listing
from shortcut_audit.study.base import Name, Precision, Settings, Share
from shortcut_audit.study.models import Augment


class FineTuning(Settings):
    steps: int = Field(500, ge=1)
    batch_size: int = Field(32, ge=1)
    learning_rate: PositiveFloat = 2e-4
    slack: float = Field(0.05, ge=0)
    preservation: float = Field(0, ge=0)


class Drawing(Settings):
    """The part of a generator that can change without training it again."""

    temperature: Share = 1
    solver_steps: int = Field(16, ge=2)
    noise_levels: tuple[float, float] = (0.05, 60)
    guidance: float | dict[Name, float] = 1.5
    mediation: Share = 0.65


class Learning(Settings):
    name: Name
    width: int = Field(16, ge=2)
    steps: int = Field(1500, ge=1)
    batch_size: int = Field(32, ge=1)
    learning_rate: PositiveFloat = 2e-3
    augment: Augment = Augment(shift=0)
    precision: Precision = "full"
    temperature: Share = 1
    fine_tuning: FineTuning | None = None

    @property
    def drawing(self) -> Drawing:
        return Drawing(**self.model_dump(include=set(Drawing.model_fields)))

    @property
    def training(self) -> dict[str, Any]:
        """All that the first checkpoint depends on."""
        return self.model_dump(exclude={*Drawing.model_fields, "fine_tuning"})


class VAE(Learning):
    kind: Literal["vae"] = "vae"
    latents: int = Field(16, ge=1)
    beta: PositiveFloat = 5.0


class HVAE(Learning):
    kind: Literal["hvae"] = "hvae"
    latents: int = Field(2, ge=1)
    beta: PositiveFloat = 8.0
    prior: Literal["exogenous", "mediator"] = "exogenous"
    mediation: Share = Drawing().mediation

    @model_validator(mode="after")
    def _mediated(self) -> Self:
        if self.prior == "exogenous" and self.mediation != Drawing().mediation:
            raise ValueError("`mediation` needs `prior: mediator`.")
        return self


class GAN(Learning):
    kind: Literal["gan"] = "gan"
    latents: int = Field(32, ge=1)


class Flow(Learning):
    kind: Literal["flow"] = "flow"
    steps: int = Field(2000, ge=1)
    batch_size: int = Field(16, ge=1)
    learning_rate: PositiveFloat = 4e-3
    temperature: Share = 0
    solver_steps: int = Field(Drawing().solver_steps, ge=2)
    noise_levels: tuple[PositiveFloat, PositiveFloat] = Drawing().noise_levels
    guidance: float | dict[Name, float] = Drawing().guidance

    @model_validator(mode="after")
    def _rising(self) -> Self:
        if self.noise_levels[0] >= self.noise_levels[1]:
            raise ValueError("`noise_levels` is the lowest level and then the highest.")
        return self


class Local(Learning):
    kind: Literal["local"] = "local"
    steps: int = Field(1000, ge=1)
    batch_size: int = Field(32, ge=4)
    learning_rate: PositiveFloat = 0.02
    temperature: Share = 0


class Truth(Settings):
    name: Name
    kind: Literal["phantom"] = "phantom"


KINDS = ("vae", "hvae", "gan", "flow", "local", "phantom")


def named_by_kind(given: Any) -> Any:
    if isinstance(given, str):
        given = {"kind": given}
    if not isinstance(given, dict):
        return given
    name = given.get("name")
    kind = given.get("kind") or (name if name in KINDS else "local")
    if kind not in KINDS:
        raise ValueError(f"the kind {kind!r} is none of {listing(KINDS)}.")
    return given | {"kind": kind, "name": name or kind}


Learned = Annotated[VAE | HVAE | GAN | Flow | Local, Field(discriminator="kind")]
Generator = Annotated[
    VAE | HVAE | GAN | Flow | Local | Truth,
    Field(discriminator="kind"),
    BeforeValidator(named_by_kind),
]
