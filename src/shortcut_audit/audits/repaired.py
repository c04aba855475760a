"""What the other audits have to know of a repaired model, which they treat like any other."""

from shortcut_audit.core.settings import Name, Settings


class Repaired(Settings):
    model: Name | None = None
    """The model to repair. It may be left out if the study has only one."""


def repaired_name(model: str) -> str:
    return f"{model}-repaired"
