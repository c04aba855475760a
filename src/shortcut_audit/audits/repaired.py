"""What the other audits have to know of a repaired model, which they treat like any other."""

import json
from pathlib import Path

# These causes are no attribute and no edit. Each is named like the check that finds it.
BACKGROUND = "background"
PERTURBATION = "perturbation"


def repaired_name(model: str) -> str:
    return f"{model}-repaired"


def has_new_weights(recipe: Path) -> bool:
    """A recipe of format 1 may not say, and its weights were written in any case."""
    return json.loads(recipe.read_bytes()).get("new_weights", True)
