"""The outputs of the acquisition check."""

from collections.abc import Mapping
from dataclasses import dataclass

import pandas as pd

from shortcut_audit.audits.outcomes import Judged

KEYS = dict.fromkeys(["model", "task", "class_name"], "str")
METRICS = ("auc", "sensitivity", "specificity")
DIVISION_COLUMNS = {
    **KEYS,
    **dict.fromkeys(["threshold", *METRICS, "separation", "label_gap", "pairs"], "float64"),
    **dict.fromkeys(["fact", "goes_with", "mirrors"], "str"),
}
LOOK_COLUMNS = {
    **KEYS,
    **{"sample_id": "str", "chance": "float64", "evidence": "float64"},
    **dict.fromkeys(["positive", "flagged"], "bool"),
}


@dataclass(frozen=True)
class Adjusted(Judged):
    # For each class or task that has enough images: how they divide into two looks.
    divisions: pd.DataFrame
    # Each image's place between those looks.
    looks: pd.DataFrame


Results = Mapping[str, Adjusted]
