"""The outputs of a repair, which its checks and its section read."""

from dataclasses import dataclass
from typing import Literal

import pandas as pd

from shortcut_audit.core.settings import Settings
from shortcut_audit.core.storage import Stored

# In the summary's `model`, these stand for the old model and for the paired difference from it.
CONTROL = "control"
CHANGE = "change"
SUMMARY_KEYS = dict.fromkeys(["model", "attribute", "level", "class_name", "test"], "str")
SUMMARY_KEYS |= {"is_largest": "bool"}


class AppliedRepair(Settings):
    """Records what was done to the model, in recipe.json."""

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
    # The numbers of images in the development set and in the test set.
    pool_images: int
    judged_images: int
    # Why a suspected candidate could not be repaired.
    left_out: tuple[str, ...] = ()


@dataclass(frozen=True)
class Results(Stored):
    recipe: AppliedRepair
    # Each estimate on the test set: of the control, of the repaired model, and their change.
    summary: pd.DataFrame
    trials: pd.DataFrame
