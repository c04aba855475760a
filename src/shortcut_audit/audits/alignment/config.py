"""What the user expects of images without labels."""

from collections.abc import Sequence
from typing import Annotated, Any

import numpy as np
from pydantic import BeforeValidator

from shortcut_audit.core.errors import AuditError, listing, suggestion
from shortcut_audit.core.limits import Limit, is_healthy
from shortcut_audit.core.settings import Settings
from shortcut_audit.core.tasks import Task
from shortcut_audit.core.text import value_key

# A prevalence that is given as one of these words is unknown.
UNKNOWN = ("unknown", "none")


def _as_range(raw: Any) -> Any:
    try:
        ends = np.sort(np.broadcast_to(np.asarray(raw, dtype=float), 2))
    except (ValueError, TypeError):
        ends = np.zeros(2)
    if not ((ends > 0) & (ends < 1)).all():
        raise ValueError(
            "a prevalence is a share between 0 and 1, such as 0.02 for 2%, or a range such as "
            f"[0.01, 0.04]. It is given as {raw!r}."
        )
    return ends.tolist()


def _by_name(raw: Any) -> Any:
    ranges = dict(raw.items()) if hasattr(raw, "items") else {"": raw}
    known = {name: ends for name, ends in ranges.items() if str(ends).lower() not in UNKNOWN}
    return {str(name): ends for name, ends in known.items()}


Range = Annotated[tuple[float, float], BeforeValidator(_as_range)]
# The empty name stands for every task and class.
Prevalences = Annotated[dict[str, Range], BeforeValidator(_by_name)]


class Expectation(Settings):
    # Without either, it is unknown. A fail allows for a number that is wrong by half.
    prevalence: Prevalences = {}
    """The site's share of positives: a number, a range, or one for each task or class; by default,
    `requirements.prevalence`."""
    width: Limit = 0.2
    """The width that the worklist's 95% intervals should reach."""

    def require_known(self, tasks: Sequence[Task], may_mean_first: bool = False) -> None:
        names = [name for task in tasks for name in ([task.name] if task.name else task.classes)]
        is_ambiguous = may_mean_first or len(tasks) > 1 or not tasks[0].is_binary
        if "" in self.prevalence and (is_ambiguous or is_healthy(tasks[0].classes[1])):
            raise AuditError(
                f"It is not clear what the `prevalence` is of. Name any of {listing(names)}, as in "
                f"{{{names[0]!r}: 0.1}}."
            )
        for name in filter(None, self.prevalence):
            if value_key(name) not in map(value_key, names):
                raise AuditError(
                    f"`prevalence` names {name!r}.{suggestion(name, names)} Use {listing(names)}."
                )

    def named(self, name: str) -> tuple[float, float] | None:
        ranges = {value_key(key): ends for key, ends in self.prevalence.items()}
        return ranges.get(value_key(name))
