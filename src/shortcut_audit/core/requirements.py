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
# What a requirement for one of two classes is for the other.
MIRRORED = {"sensitivity": "specificity", "specificity": "sensitivity", "prevalence": "prevalence"}
HEALTHY = re.compile(
    r"(no|non\w*|not|normal|healthy|benign|neg\w*|absent|control|other|nv|na?ev\w+)(\b|_)"
)


def _as_texts(given: Any) -> Any:
    """From Python, a site may be any value of a frame."""
    if not isinstance(given, dict):
        return given
    return {str(name): list(map(str, np.ravel(values))) for name, values in given.items()}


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
