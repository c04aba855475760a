"""The table that lists an external model's training data."""

from pathlib import Path
from typing import Any

from pydantic import model_validator

from shortcut_audit.core.settings import Settings


class TrainedOn(Settings):
    table: Path
    """It lists the training data."""
    column: str | None = None
    """Its column for the group, or for the image if the dataset has no groups. By default, the
    one that the dataset names."""

    @model_validator(mode="before")
    @classmethod
    def _table_alone(cls, given: Any) -> Any:
        return given if isinstance(given, dict | TrainedOn) else {"table": given}
