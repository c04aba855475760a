"""Settings of the review of a model, and the limits that its findings are held against."""

import re
from collections.abc import Sequence
from typing import Annotated, Any, Self

import numpy as np
from pydantic import BeforeValidator, Field, model_validator

from shortcut_audit.core.errors import AuditError, listing, suggestion
from shortcut_audit.core.tasks import Task
from shortcut_audit.core.text import fold, value_key
from shortcut_audit.study.base import Name, OneOrMany, Settings, Values
from shortcut_audit.study.generators import Learned, Local, named_by_kind
from shortcut_audit.study.shifts import Shift

Limit = Annotated[float, Field(gt=0, lt=1)]
ByName = Limit | dict[str, Limit]
# What a requirement for one of two classes is for the other.
MIRRORED = {"sensitivity": "specificity", "specificity": "sensitivity", "prevalence": "prevalence"}
HEALTHY = re.compile(
    r"(no|non\w*|not|normal|healthy|benign|neg\w*|absent|control|other|nv|na?ev\w+)(\b|_)"
)
Names = Annotated[list[Name], OneOrMany]


def _as_texts(given: Any) -> Any:
    """From Python, a site may be any value of a frame."""
    if not isinstance(given, dict):
        return given
    return {str(name): list(map(str, np.ravel(values))) for name, values in given.items()}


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
    at a level that shows no sign of one, up to twice that gap's limit."""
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
    target: Annotated[dict[str, Values], BeforeValidator(_as_texts)] = {}
    """Where it will be used, such as `{site: B}`. The target of each shift counts too."""

    def of(self, key: str, task: Task, label: int) -> float | None:
        """The requirement `key` for one class. Of two, it may be stated for the other."""
        given = getattr(self, key)
        if not isinstance(given, dict) and given:
            return given
        own = self._named(key, task.name or task.classes[label])
        if own or task.name or not task.is_binary:
            return own
        other = self._named(MIRRORED[key], task.classes[0])
        return 1 - other if other and key == "prevalence" else other

    def require_known(self, tasks: Sequence[Task]) -> None:
        """A misspelt name, or the wrong one of two classes, would leave a requirement unchecked."""
        names = [name for task in tasks for name in ([task.name] if task.name else task.classes)]
        for key in MIRRORED:
            given = getattr(self, key)
            for name in given if isinstance(given, dict) else []:
                if value_key(name) not in map(value_key, names):
                    raise AuditError(
                        f"requirements.{key} names {name!r}.{suggestion(name, names)} Give one "
                        f"number, or one for any of {listing(names)}."
                    )
            for first, second in (task.classes for task in tasks if task.is_binary):
                if isinstance(given, float) and HEALTHY.match(fold(second)):
                    raise AuditError(
                        f"requirements.{key} would be that of the second class, {second!r}. Name "
                        f"the class that you mean, as in {{{first!r}: {given}}}."
                    )

    def _named(self, key: str, name: str) -> float | None:
        given = getattr(self, key)
        named = given.items() if isinstance(given, dict) else []
        return next((value for own, value in named if value_key(own) == value_key(name)), None)


class Redrawing(Settings):
    """Between which levels of one attribute the review edits images."""

    attribute: Name
    categorical: bool = False
    # Each gives a direction.
    shifts: list[Shift] = []
    # Whether the pairs of levels that no shift names are drawn too, in both directions.
    every_pair: bool = True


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
