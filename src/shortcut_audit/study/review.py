"""Settings of the review of a model, and the limits that its findings are held against."""

from collections.abc import Collection
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, model_validator

from shortcut_audit.core.errors import AuditError, listing, suggestion
from shortcut_audit.core.text import value_key
from shortcut_audit.study.base import Name, OneOrMany, Settings, Values
from shortcut_audit.study.generators import Learned, Local, named_by_kind

Limit = Annotated[float, Field(gt=0, lt=1)]
ByName = Limit | dict[str, Limit]
Names = Annotated[list[Name], OneOrMany]


class Limits(Settings):
    auc: Limit = 0.7
    """The least AUC of each class."""
    rate: Limit = 0.25
    """The least sensitivity and specificity, where `requirements` states none."""
    subgroup: Limit = 0.1
    """The largest gap of a subgroup in sensitivity or specificity, and the largest loss of either
    at a shift's target."""
    auc_gap: Limit = 0.08
    """The largest gap of a subgroup in AUC."""
    calibration: Limit = 0.1
    """The largest gap of a subgroup in calibration."""
    reliance: Limit = 0.1
    """The largest reliance on an attribute, and the largest difference between its levels."""
    undetected: Limit = 0.2
    """By default 0.2, or `subgroup` if you set that. The largest gap that need not be ruled out
    at a level that shows no sign of one."""
    marker: Limit = 0.1
    """The largest effect of a marker."""
    perturbation: Limit = 0.1
    """The largest effect of a perturbation on the AUC, or on the rates."""
    flipped: Limit = 0.15
    """The largest share of decisions that a marker or a perturbation may change."""
    forecast: Limit = 0.05
    """The largest loss of AUC at a shift's target, forecast or measured."""
    confounding: Limit = 0.9
    """The largest tie between an attribute and a class in the test images, as Cramér's V."""
    leakage: Limit = 0.01
    """The largest share of the test images that the training data may give away."""

    @model_validator(mode="before")
    @classmethod
    def _own_limit_is_strict(cls, given: Any) -> Any:
        if isinstance(given, dict) and given.get("undetected") is None:
            return given | {"undetected": given.get("subgroup")}
        return given


class Requirements(Settings):
    sensitivity: ByName | None = None
    """The least that the use requires: one number, or one for each task or class."""
    specificity: ByName | None = None
    """Likewise."""
    prevalence: ByName | None = None
    """Where the model will be used, for its PPV and NPV. Likewise."""
    target: dict[str, Values] = {}
    """Where it will be used, such as `{site: B}`. The target of each shift counts too."""

    def of(self, key: str, *names: str | None) -> float | None:
        """The requirement `key` for the first of these tasks or classes that has one."""
        given = getattr(self, key)
        if not isinstance(given, dict):
            return given
        by_name = {value_key(name): value for name, value in given.items()}
        found = (by_name.get(value_key(name)) for name in names if name)
        return next(filter(None, found), None)

    def require_known(self, names: Collection[str]) -> None:
        """A misspelt name would leave its requirement unchecked."""
        for key in ("sensitivity", "specificity", "prevalence"):
            for name in given if isinstance(given := getattr(self, key), dict) else []:
                if value_key(name) not in map(value_key, names):
                    raise AuditError(
                        f"requirements.{key} names {name!r}.{suggestion(name, names)} Give one "
                        f"number, or one for any of {listing(names)}."
                    )


class Review(Settings):
    attributes: Names | None = None
    """Those to review. By default, all that vary."""
    categorical: Names = []
    """Attributes whose numbers are codes, where their names and values do not show that."""
    redraw: Names | None = None
    """Attributes whose reliance is measured by editing images; by default, the shifted ones. Each
    trains a generator, a `judge` and a `stress.label_judge`."""
    generator: Annotated[Learned, BeforeValidator(named_by_kind)] = Local(name="local")
    """It takes no fine-tuning."""
    images: int = Field(400, ge=20)
    """How many get the markers and perturbations."""
    show_paths: bool = False
    """Shows file paths below the worst failures."""

    @model_validator(mode="after")
    def _not_fine_tuned(self) -> Self:
        if self.generator.fine_tuning:
            raise ValueError("the review's generator is not fine-tuned: remove `fine_tuning`.")
        return self
