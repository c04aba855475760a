"""What a model is held against: the checks' limits, and what its intended use requires."""

import re
from collections.abc import Sequence
from typing import Annotated, Any

import numpy as np
from pydantic import BeforeValidator, Field, model_validator

from shortcut_audit.core.errors import AuditError, listing, suggestion
from shortcut_audit.core.settings import Settings, Values
from shortcut_audit.core.tasks import Task
from shortcut_audit.core.text import NUMBER, fold, value_key

Limit = Annotated[float, Field(gt=0, lt=1)]
ByName = Limit | dict[str, Limit]
# With two classes, a requirement for one class is this requirement for the other.
MIRRORED = {"sensitivity": "specificity", "specificity": "sensitivity", "prevalence": "prevalence"}
HEALTHY = re.compile(
    r"(no|non\w*|not|nofinding|normal|healthy|benign|neg\w*|absent|control|other|nv|na?ev\w+"
    r"|un(in|af)fected|intact|false$)(\b|_)"
)


class Limits(Settings):
    auc: Limit = 0.7
    rate: Limit = 0.5
    """The lowest AUC, and the lowest sensitivity and specificity without `requirements`."""
    # It also limits the loss of either rate at a shift's target.
    subgroup: Limit = 0.1
    auc_gap: Limit = 0.08
    calibration: Limit = 0.1
    """A subgroup's largest gap in either rate, in AUC and in calibration."""
    reliance: Limit = 0.1
    acquisition: Limit = 0.2
    background: Limit = 0.2
    """The largest change in decisions with an attribute, with how images were taken, and with what
    lies outside the masks."""
    undetected: Limit = 0.2
    """A level with no sign of a gap has to rule out only this, or twice the gap's limit if that is
    less. Setting `subgroup` sets it too."""
    undetected_among_many: Limit = 0.25
    """The same among eight levels or more, up to 2.5 times the limit. It follows `undetected`."""
    marker: Limit = 0.1
    perturbation: Limit = 0.1
    flipped: Limit = 0.15
    """The largest effect of a marker and of any other edit, and the share of decisions that either
    may flip."""
    forecast: Limit = 0.05
    # A subgroup has to rule out a loss of `undetected`. A sure loss of over 40% of this fails.
    regression: Limit = 0.05
    """The largest loss of AUC at a target, and of AUC or a rate against a compared model."""
    confounding: Limit = 0.9
    """The largest Cramér's V between an attribute and a class."""
    leakage: Limit = 0.01
    """The largest share of leaked test images."""

    @model_validator(mode="before")
    @classmethod
    def _undetected_follows_subgroup(cls, raw: Any) -> Any:
        if not isinstance(raw, dict):
            return raw
        undetected = raw.get("undetected") or raw.get("subgroup")
        stated = {key: value for key, value in raw.items() if value is not None}
        return dict.fromkeys(["undetected", "undetected_among_many"], undetected) | stated


def is_healthy(class_name: str) -> bool:
    return bool(HEALTHY.match(fold(class_name)))


def is_second_positive(classes: Sequence[str]) -> bool:
    """Whether the names of two classes show that the second is the one that is looked for."""
    return is_healthy(classes[0]) or all(map(NUMBER.fullmatch, classes))


def _as_texts(raw: Any) -> Any:
    """From Python, a site may be any value of a frame."""
    if not isinstance(raw, dict):
        return raw
    return {str(name): list(map(str, np.ravel(values))) for name, values in raw.items()}


class Requirements(Settings):
    sensitivity: ByName | None = None
    specificity: ByName | None = None
    """The lowest that the use allows: one number, or one for each task or class."""
    prevalence: ByName | None = None
    """The prevalence in use, for PPV and NPV, in the same form."""
    target: Annotated[dict[str, Values], BeforeValidator(_as_texts)] = {}
    """Where the model will be used, beside the shifts' targets: `{site: B}`."""

    def of(self, key: str, task: Task, label: int) -> float | None:
        """The requirement `key` for one class. With two classes, it may be stated for either."""
        stated = getattr(self, key)
        if not isinstance(stated, dict) and stated:
            return stated
        required = self._named(key, task.name or task.classes[label])
        if required or task.name or not task.is_binary:
            return required
        other = self._named(MIRRORED[key], task.classes[0])
        return 1 - other if other and key == "prevalence" else other

    def require_known(self, tasks: Sequence[Task], may_mean_first: bool = False) -> None:
        """A misspelt name, or the wrong one of two classes, would leave a requirement unchecked."""
        names = [name for task in tasks for name in ([task.name] if task.name else task.classes)]
        for key in MIRRORED:
            stated = getattr(self, key)
            for name in stated if isinstance(stated, dict) else []:
                if value_key(name) not in map(value_key, names):
                    raise AuditError(
                        f"requirements.{key} names {name!r}.{suggestion(name, names)} Give one "
                        f"number, or one for any of {listing(names)}."
                    )
            for first, second in (task.classes for task in tasks if task.is_binary):
                if isinstance(stated, float) and (may_mean_first or is_healthy(second)):
                    raise AuditError(
                        f"requirements.{key} would apply to the second class, {second!r}. Name "
                        f"the class that you mean, as in {{{first!r}: {stated}}}."
                    )

    def _named(self, key: str, name: str) -> float | None:
        stated = getattr(self, key)
        named = stated.items() if isinstance(stated, dict) else []
        return next(
            (value for stated_name, value in named if value_key(stated_name) == value_key(name)),
            None,
        )


class Criteria(Settings):
    """The keys of a study that decide how any model is judged."""

    limits: Limits = Limits()
    requirements: Requirements = Requirements()
    seed: int = 0
