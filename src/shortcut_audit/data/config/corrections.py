"""What a reader notes in the case browser."""

from shortcut_audit.core.settings import Settings


class Correction(Settings):
    sample_id: str
    path: str | None = None
    """The case, as in `cases.parquet`. A path takes precedence."""
    task: str | None = None
    """The task, if there are several."""
    was: str
    label: str
    """The class in the table, and the true one."""


class Notes(Settings):
    names: dict[str, str] = {}
    disease: list[str] = []
    corrections: list[Correction] = []
