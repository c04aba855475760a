"""What the other audits have to know of a repaired model, which they treat like any other."""

import json
from pathlib import Path

from shortcut_audit.core.settings import Name, Settings
from shortcut_audit.data.samples import Thresholds


class Repaired(Settings):
    model: Name | None = None
    """The model to repair. It may be left out if the study has only one."""


def repaired_name(model: str) -> str:
    return f"{model}-repaired"


def threshold_of(declared: Thresholds, recipe: Path | None) -> Thresholds:
    """A repaired model's threshold is in its recipe."""
    return json.loads(recipe.read_text(encoding="utf-8"))["threshold"] if recipe else declared
