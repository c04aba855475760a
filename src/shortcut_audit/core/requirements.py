"""What a model's intended use requires of it."""

import re
from collections.abc import Sequence
from typing import Annotated, Any

import numpy as np
from pydantic import BeforeValidator

from shortcut_audit.core.errors import AuditError, listing, suggestion
from shortcut_audit.core.limits import Limit
from shortcut_audit.core.settings import Settings, Values
from shortcut_audit.core.tasks import Task
from shortcut_audit.core.text import fold, value_key

ByName = Limit | dict[str, Limit]
# With two classes, a requirement for one class is this requirement for the other.
MIRRORED = {"sensitivity": "specificity", "specificity": "sensitivity", "prevalence": "prevalence"}
HEALTHY = re.compile(
    r"(no|non\w*|not|normal|healthy|benign|neg\w*|absent|control|other|nv|na?ev\w+)(\b|_)"
)


def _as_texts(raw: Any) -> Any:
    """From Python, a site may be any value of a frame."""
    if not isinstance(raw, dict):
        return raw
    return {str(name): list(map(str, np.ravel(values))) for name, values in raw.items()}


class Requirements(Settings):
    sensitivity: ByName | None = None
    """The lowest sensitivity that the intended use allows: one number, or one for each task or
    class."""
    specificity: ByName | None = None
    """The lowest specificity that the intended use allows: one number, or one for each task or
    class."""
    prevalence: ByName | None = None
    """The prevalence where the model will be used, from which its PPV and NPV follow: one number,
    or one for each task or class."""
    target: Annotated[dict[str, Values], BeforeValidator(_as_texts)] = {}
    """Where the model will be used, such as `{site: B}`. The target of each shift counts too."""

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

    def require_known(self, tasks: Sequence[Task]) -> None:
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
                if isinstance(stated, float) and HEALTHY.match(fold(second)):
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
