"""The outputs of a repair, which its checks and its section read."""

from dataclasses import dataclass
from typing import Literal

import pandas as pd

from shortcut_audit.core.settings import Settings

CONTROL, CHANGE = "control", "change"
SUMMARY_KEYS = dict.fromkeys(["model", "attribute", "level", "class_name", "test"], "str")
SUMMARY_KEYS |= {"is_largest": "bool"}


class Recipe(Settings):
    """What was done to the model."""

    # It is `control` if the weights are unchanged.
    method: str
    settings: dict[str, float]
    outcome: Literal[
        "repaired", "nothing suspected", "nothing to repair", "nothing better", "no method"
    ]
    attributes: list[str]
    edits: list[str]
    threshold: float | None = None
    control_threshold: float | None = None
    # The numbers of images that fitted and chose the repair, and that judged it.
    pool_images: int
    judged_images: int
    # Why a suspected candidate could not be repaired.
    left_out: tuple[str, ...] = ()


@dataclass(frozen=True)
class Results:
    recipe: Recipe
    # Each estimate on the judged images: of the control, of the repaired model, and their change.
    summary: pd.DataFrame
    trials: pd.DataFrame
