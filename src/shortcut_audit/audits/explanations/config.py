"""Settings of the diffusion explanations."""

from collections.abc import Sequence
from itertools import product
from typing import Annotated, Any, Literal, NamedTuple, Self

from pydantic import (
    Discriminator,
    Field,
    NonNegativeFloat,
    PositiveFloat,
    Tag,
    field_validator,
    model_validator,
)

from shortcut_audit.core.errors import listing, suggestion
from shortcut_audit.core.settings import (
    Fraction,
    Name,
    OneOrMany,
    Precision,
    Settings,
    Values,
    require_distinct,
)
from shortcut_audit.edits.config.injection import Injection, Percent, Rates
from shortcut_audit.edits.config.markers import Marker
from shortcut_audit.generators.config import Flow
from shortcut_audit.models.config import Adversarial, Augment, Model, ModelConfig, Training
from shortcut_audit.models.external.config import ExternalModel


class DiffusionAugment(Augment):
    shift: float = Field(0, ge=0, le=0.5)


class Diffusion(Settings):
    pretrained: str | None = Field(None, min_length=1)
    """A diffusers pipeline's hub name or folder, in place of the other keys. It needs the extra
    `diffusers`."""
    width: int = Field(16, ge=2)
    """Channels at half the image's size."""
    steps: int = Field(1500, ge=1)
    """Of training."""
    batch_size: int = Field(16, ge=1)
    """Images in a step."""
    learning_rate: PositiveFloat = 4e-3
    """Its peak."""
    augment: DiffusionAugment = DiffusionAugment()
    """Random changes to the training images."""
    precision: Precision = "full"
    """As a generator's."""

    @field_validator("pretrained", mode="before")
    @classmethod
    def _a_name(cls, given: Any) -> Any:
        if str(given).lower() in ("true", "yes"):
            raise ValueError("give the pipeline's name on the hub, or its folder.")
        return None if str(given).lower() in ("false", "no") else given

    @model_validator(mode="after")
    def _loaded_or_trained(self) -> Self:
        changed = [key for key, value in self if value != type(self).model_fields[key].default]
        if self.pretrained and len(changed) > 1:
            raise ValueError(f"a `pretrained` model is not trained: remove {listing(changed[1:])}.")
        return self

    @property
    def generator(self) -> Flow:
        return Flow(name="diffusion", **self.model_dump(exclude={"pretrained"}))


class Sampling(Settings):
    steps: int = Field(100, ge=4, le=1000)
    """Over the whole schedule."""
    start: float = Field(0.4, gt=0, le=1)
    """The share of them that is taken."""
    class_weight: PositiveFloat = 0.7
    """The push towards the target."""
    distance_weight: NonNegativeFloat = 1.4
    """The pull towards the original."""
    push_by: Literal["noise", "mean"] = "noise"
    """Whose length scales both. Vaeth et al. use `mean`."""
    cone_angle: float = Field(30, gt=0, lt=90)
    """In degrees from the axis."""
    mask_threshold: float = Field(0.15, gt=0, lt=1)
    """A mask holds changes above this share of the largest."""
    mask_dilation: float = Field(0.09, ge=0, le=1)
    """Each lies in a square of this share of the side."""

    @model_validator(mode="after")
    def _moves(self) -> Self:
        if self.taken < 2:
            raise ValueError("`start` leaves fewer than two of the `steps`. Raise one of them.")
        return self

    @property
    def taken(self) -> int:
        return round(self.start * self.steps)


class Pairs(Settings):
    """From each source class to each target class. Left out, either means all classes."""

    source: Values | None = None
    """The classes to lead from; by default, all."""
    target: Values | None = None
    """Those to lead to; by default, all others."""
    name: Name | None = None
    """Entries with one name are pooled. A pair belongs to the first entry that has it."""


class GuideTraining(Training):
    adversarial: Adversarial = Adversarial()


class Guide(ModelConfig):
    training: GuideTraining = GuideTraining()


class OracleAugment(Augment):
    """Noise that fools the subject should not fool its oracles too."""

    noise: Fraction = 0.05
    blur: float = Field(0.8, ge=0, le=20)


class OracleTraining(Training):
    augment: OracleAugment = OracleAugment()


class Oracle(ModelConfig):
    name: Name
    """What tables call a new network."""
    training: OracleTraining = OracleTraining()


def _kind_of_oracle(given: Any) -> str:
    return "network" if isinstance(given, dict | Oracle) else "model"


AnyOracle = Annotated[
    Annotated[Oracle, Tag("network")] | Annotated[Name, Tag("model")],
    Discriminator(_kind_of_oracle),
]


class Cell(NamedTuple):
    """The switches of one run."""

    cone: bool
    x0_prediction: bool
    masked: bool


class Explanations(Settings):
    subjects: Annotated[list[Name], OneOrMany, Field(min_length=1)] | None = None
    """The `models` to explain; by default, all."""
    inject_p: Annotated[list[Percent], OneOrMany] = Field([0], min_length=1)
    """Explains them as trained with a marker at these rates, which `shortcut` must have."""
    marker: Name | None = None
    """That marker; by default, the first."""
    pairs: Annotated[list[Pairs], OneOrMany] = Field([Pairs()], min_length=1)
    """From which classes to which."""
    images: int = Field(24, ge=1)
    """Random images of each source class."""
    draws: int = Field(2, ge=1)
    """Noise draws for each image and target."""
    split: Literal["val", "test"] = "test"
    """`val` is for tuning."""
    cone: bool = True
    """Whether the run that the report judges projects its gradient onto the guide's cone."""
    x0_prediction: bool = True
    """Whether that run shows the classifier the denoised image."""
    ablation: bool = False
    """Runs each subject with both on and off."""
    masked: Annotated[list[bool], OneOrMany] = Field([False], min_length=1)
    """Confines the edit. `[true, false]` runs both."""
    sampling: Sampling = Sampling()
    """The guided sampler."""
    diffusion: Diffusion = Diffusion()
    """The model that draws."""
    guide: Guide = Guide()
    """The robust network of the cone. It always trains `adversarial`."""
    oracles: Annotated[list[AnyOracle], OneOrMany] = Field(
        [Oracle(name="wide", width=24), Oracle(name="fine", arch="fine_cnn", width=6)], min_length=1
    )
    """Each is the name of a model, or a new network."""

    @model_validator(mode="after")
    def _distinct(self) -> Self:
        require_distinct("subjects", self.subjects or [])
        require_distinct("oracles", self.oracle_names)
        require_distinct("injection rates", (f"{rate:g}" for rate in self.inject_p))
        require_distinct("the values of `masked`", self.masked)
        if self.marker and not any(self.inject_p):
            raise ValueError("`marker` needs an `inject_p` above 0.")
        return self

    @property
    def oracle_names(self) -> list[str]:
        return [own if isinstance(own, str) else own.name for own in self.oracles]

    @property
    def trained_oracles(self) -> list[Oracle]:
        return [own for own in self.oracles if isinstance(own, Oracle)]

    @property
    def cells(self) -> list[Cell]:
        """The one asked for comes first. A cone leaks the guide's skill: it never runs alone."""
        cones = [self.cone, not self.cone][: 1 + (self.cone or self.ablation)]
        predictions = [self.x0_prediction, not self.x0_prediction][: 1 + self.ablation]
        return [Cell(c, p, m) for m, p, c in product(self.masked, predictions, cones)]

    def planted(self, shortcut: Injection) -> Marker | None:
        named = (own for own in shortcut.markers if self.marker in (None, own.name))
        return next(named, None) if any(self.inject_p) else None

    def subjects_among(self, models: Sequence[Model | ExternalModel]) -> list[str]:
        fit = [m.name for m in models if isinstance(m, Model) or not m.without_gradient]
        return [name for name in self.subjects or fit if name in fit]

    def require_known(self, given: Sequence[Model | ExternalModel], shortcut: Injection) -> None:
        models, fit = [model.name for model in given], self.subjects_among(given)
        for own in (own for own in given if isinstance(own, ExternalModel)):
            if own.name in (self.subjects or []) and own.name not in fit:
                raise ValueError(
                    f"{own.name} is {own.without_gradient}, which has no gradient to steer an "
                    "explanation. Supply it as a torch model, or remove it from the `subjects`."
                )
            if (own.form == "table" or own.input.transform) and own.name in self.oracles:
                raise ValueError(
                    f"{own.name} is {own.without_gradient}, and cannot be an oracle. Name another."
                )
            if own.name in fit and any(self.inject_p):
                raise ValueError(
                    f"explanations.inject_p needs models that are trained here, which {own.name} "
                    "is not. Name the others as `subjects`."
                )
        borrowed = [own for own in self.oracles if isinstance(own, str)]
        for name in [*(self.subjects or []), *borrowed]:
            if name not in models:
                raise ValueError(
                    f"`explanations` names the model {name!r}.{suggestion(name, models)} "
                    f"The study has {listing(models)}."
                )
        if taken := [own.name for own in self.trained_oracles if own.name in models]:
            raise ValueError(f"the oracle {taken[0]!r} has the name of a model. Rename one.")
        if len(self.oracles) == 1 and self.oracles[0] in fit:
            raise ValueError("no model is an oracle of its own explanations. Add another oracle.")
        if any(self.inject_p) and not self.planted(shortcut):
            names = listing(own.name for own in shortcut.markers)
            raise ValueError(f"explanations.marker is {self.marker!r}, which is none of {names}.")
        if absent := [rate for rate in self.inject_p if Rates(rate, 0) not in shortcut.rates]:
            raise ValueError(
                f"explanations.inject_p has {absent[0]:g}, and no model is trained at that rate. "
                "Add it to shortcut.inject_p, and keep 0 in shortcut.other_p."
            )
