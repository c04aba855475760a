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
from shortcut_audit.edits.config import Injection, Marker, Percent, Rates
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
    """The channels at half the image's size."""
    steps: int = Field(1500, ge=1)
    batch_size: int = Field(16, ge=1)
    learning_rate: PositiveFloat = 4e-3
    augment: DiffusionAugment = DiffusionAugment()
    precision: Precision = "full"
    """How it is trained."""

    @field_validator("pretrained", mode="before")
    @classmethod
    def _require_name(cls, value: Any) -> Any:
        if str(value).lower() in ("true", "yes"):
            raise ValueError("give the pipeline's name on the hub, or its folder.")
        return None if str(value).lower() in ("false", "no") else value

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
    start: float = Field(0.4, gt=0, le=1)
    """The steps of the whole noise schedule, and the share of them that is taken."""
    class_weight: PositiveFloat = 0.7
    distance_weight: NonNegativeFloat = 1.4
    """The push towards the target class, and the pull towards the original."""
    # Vaeth et al. use `mean`.
    push_by: Literal["noise", "mean"] = "noise"
    """Both scale with the norm of the predicted `noise`, or of the step's `mean`."""
    cone_angle: float = Field(30, gt=0, lt=90)
    """In degrees from the subject's gradient."""
    mask_threshold: float = Field(0.15, gt=0, lt=1)
    mask_dilation: float = Field(0.09, ge=0, le=1)
    """The mask's cut-off as a share of the largest change, and its dilation as a share of the
    side."""

    @model_validator(mode="after")
    def _takes_two_steps(self) -> Self:
        if self.taken < 2:
            raise ValueError("`start` leaves fewer than two of the `steps`. Raise one of them.")
        return self

    @property
    def taken(self) -> int:
        return round(self.start * self.steps)


class Pairs(Settings):
    """Pairs each source class with each target class. A side that is left out means all classes."""

    source: Values | None = None
    target: Values | None = None
    """Lists of classes; by default, all."""
    name: Name | None = None
    """Entries of one name are pooled. A pair belongs to its first entry."""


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
    """Its name in tables."""
    training: OracleTraining = OracleTraining()


def _kind_of_oracle(value: Any) -> str:
    return "network" if isinstance(value, dict | Oracle) else "model"


AnyOracle = Annotated[
    Annotated[Oracle, Tag("network")] | Annotated[Name, Tag("model")],
    Discriminator(_kind_of_oracle),
]


class CaseSelection(Settings):
    pairs: Annotated[list[Pairs], OneOrMany] = Field([Pairs()], min_length=1)
    """A list of source and target classes."""
    images: int = Field(24, ge=1)
    draws: int = Field(2, ge=1)
    """The images from each source class, and the noise draws for each image and target."""
    split: Literal["val", "test"] = "test"
    """`test`, or `val` for tuning."""


class Switches(NamedTuple):
    """The switches of one run."""

    cone: bool
    x0_prediction: bool
    masked: bool


class Explanations(CaseSelection):
    subjects: Annotated[list[Name], OneOrMany, Field(min_length=1)] | None = None
    """The `models` to explain; by default, all."""
    inject_p: Annotated[list[Percent], OneOrMany] = Field([0], min_length=1)
    marker: Name | None = None
    """The subjects' rates and marker from `shortcut`; by default, its first marker."""
    cone: bool = True
    x0_prediction: bool = True
    """Whether the main run uses the cone projection, and takes gradients through the denoiser."""
    ablation: bool = False
    """Runs all four combinations of those two."""
    masked: Annotated[list[bool], OneOrMany] = Field([False], min_length=1)
    """Whether a mask confines the edit. `[true, false]` runs both."""
    sampling: Sampling = Sampling()
    diffusion: Diffusion = Diffusion()
    """The sampler and its model."""
    guide: Guide = Guide()
    """The robust network for the cone, which is always trained adversarially."""
    oracles: Annotated[list[AnyOracle], OneOrMany] = Field(
        [Oracle(name="wide", width=24), Oracle(name="fine", arch="fine_cnn", width=6)], min_length=1
    )
    """The independent classifiers: names of `models`, or new networks."""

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
        return [oracle if isinstance(oracle, str) else oracle.name for oracle in self.oracles]

    @property
    def trained_oracles(self) -> list[Oracle]:
        return [oracle for oracle in self.oracles if isinstance(oracle, Oracle)]

    @property
    def switches(self) -> list[Switches]:
        """Lists the main run first. A cone leaks the guide's skill, so it never runs alone."""
        cones = [self.cone, not self.cone] if self.cone or self.ablation else [False]
        predictions = [self.x0_prediction]
        if self.ablation:
            predictions.append(not self.x0_prediction)
        return [Switches(c, p, m) for m, p, c in product(self.masked, predictions, cones)]

    def planted(self, shortcut: Injection) -> Marker | None:
        named = (marker for marker in shortcut.markers if self.marker in (None, marker.name))
        return next(named, None) if any(self.inject_p) else None

    def subjects_among(self, models: Sequence[Model | ExternalModel]) -> list[str]:
        differentiable = [m.name for m in models if isinstance(m, Model) or not m.without_gradient]
        return [name for name in self.subjects or differentiable if name in differentiable]

    def require_known(self, models: Sequence[Model | ExternalModel], shortcut: Injection) -> None:
        model_names, subjects = [model.name for model in models], self.subjects_among(models)
        for external in (model for model in models if isinstance(model, ExternalModel)):
            if external.name in (self.subjects or []) and external.name not in subjects:
                raise ValueError(
                    f"{external.name} is {external.without_gradient}, which has no gradient to "
                    "steer an explanation. Supply it as a torch model, or remove it from the "
                    "`subjects`."
                )
            needs_files = external.form == "table" or external.input.transform
            if needs_files and external.name in self.oracles:
                raise ValueError(
                    f"{external.name} is {external.without_gradient}, and cannot be an oracle. "
                    "Name another."
                )
            if external.name in subjects and any(self.inject_p):
                raise ValueError(
                    "explanations.inject_p needs models that are trained here, which "
                    f"{external.name} is not. Name the other models as `subjects`."
                )
        borrowed = [oracle for oracle in self.oracles if isinstance(oracle, str)]
        for name in [*(self.subjects or []), *borrowed]:
            if name not in model_names:
                raise ValueError(
                    f"`explanations` names the model {name!r}.{suggestion(name, model_names)} "
                    f"The study has {listing(model_names)}."
                )
        if taken := [oracle.name for oracle in self.trained_oracles if oracle.name in model_names]:
            raise ValueError(f"the oracle {taken[0]!r} has the name of a model. Rename one.")
        if len(self.oracles) == 1 and self.oracles[0] in subjects:
            raise ValueError("no model is an oracle of its own explanations. Add another oracle.")
        if any(self.inject_p) and not self.planted(shortcut):
            marker_names = listing(marker.name for marker in shortcut.markers)
            raise ValueError(
                f"explanations.marker is {self.marker!r}, which is none of {marker_names}."
            )
        if absent := [rate for rate in self.inject_p if Rates(rate, 0) not in shortcut.rates]:
            raise ValueError(
                f"explanations.inject_p has {absent[0]:g}, and no model is trained at that rate. "
                "Add it to shortcut.inject_p, and keep 0 in shortcut.other_p."
            )
