"""The outputs of the review's steps, which its checks and its section read."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from shortcut_audit.core.predictions import CLEAN
from shortcut_audit.core.storage import (
    Arrays,
    Frames,
    PredictionTables,
    arrays_in,
    predictions_in,
    tables_in,
)


@dataclass(frozen=True)
class Fold:
    """One fold's counterfactuals of one attribute."""

    # `rows` lists the test images. If any have counterfactuals, `looks` has the artefact scores.
    tables: Frames
    images: Arrays
    # The attribute classifier's are under `judge/`, and the label classifier's under `label/`.
    predictions: Frames

    @classmethod
    def from_path(cls, folder: Path) -> "Fold":
        return cls(tables_in(folder), arrays_in(folder), predictions_in(folder))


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
