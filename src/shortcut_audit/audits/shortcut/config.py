"""Settings of the marker-injection benchmark."""

from typing import Annotated, Any, Self

from pydantic import BeforeValidator, model_validator

from shortcut_audit.core.settings import Name, require_distinct
from shortcut_audit.edits.config import Injection


def _as_pairs(value: Any) -> Any:
    return [value] if isinstance(value, list) and value and isinstance(value[0], str) else value


class Shortcut(Injection):
    compare: Annotated[list[tuple[Name, Name]], BeforeValidator(_as_pairs)] | None = None
    """Pairs of models, as first minus second; by default, each against the study's first."""

    @model_validator(mode="after")
    def _distinct(self) -> Self:
        require_distinct("the pairs of `compare`", map(sorted, self.compare or []))
        return self
