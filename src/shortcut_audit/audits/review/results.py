"""The outputs of the review's steps, which its checks and its section read."""

from collections.abc import Mapping
from dataclasses import dataclass

import pandas as pd

from shortcut_audit.audits.review.counterfactuals import Fold
from shortcut_audit.core.predictions import CLEAN
from shortcut_audit.core.storage import Arrays, Frames, PredictionTables


@dataclass(frozen=True)
class Results:
    summary: pd.DataFrame
    # The validity checks of the counterfactuals.
    checks: pd.DataFrame
    # These five have a table for each model.
    findings: Frames
    unexamined: Frames
    curves: Frames
    predictions: Mapping[str, PredictionTables]
    known: Frames
    # One image for each model and edit.
    examples: Mapping[str, Arrays]
    # The first fold of each attribute's counterfactuals.
    folds: Mapping[str, Fold]

    def scored(self, model: str, rows: pd.DataFrame) -> pd.DataFrame:
        """Those of the samples that the model was tested on. A repaired model may have fewer."""
        return rows[rows["sample_id"].isin(self.predictions[model][CLEAN]["sample_id"])]
