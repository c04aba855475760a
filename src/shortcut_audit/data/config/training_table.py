"""The table that lists an external model's training data."""

from pathlib import Path
from typing import Any

from pydantic import model_validator

from shortcut_audit.core.settings import Settings


class TrainedOn(Settings):
    table: Path
    """The table that lists the model's training data."""
    column: str | None = None
    """The column of the training table that names the group, or the image if the dataset has no
    groups. By default, it has the same name as in the dataset."""

    @model_validator(mode="before")
    @classmethod
    def _table_alone(cls, value: Any) -> Any:
        return value if isinstance(value, dict | TrainedOn) else {"table": value}
