"""Settings of the marker-injection benchmark."""

from typing import Annotated, Any, Self

from pydantic import BeforeValidator, model_validator

from shortcut_audit.core.settings import Name, require_distinct
from shortcut_audit.edits.config.injection import Injection


def _as_pairs(given: Any) -> Any:
    return [given] if isinstance(given, list) and given and isinstance(given[0], str) else given


class Shortcut(Injection):
    compare: Annotated[list[tuple[Name, Name]], BeforeValidator(_as_pairs)] | None = None
    """Pairs of models; by default, each with the first. The second is subtracted from the first."""

    @model_validator(mode="after")
    def _distinct(self) -> Self:
        require_distinct("the pairs of `compare`", map(sorted, self.compare or []))
        return self
