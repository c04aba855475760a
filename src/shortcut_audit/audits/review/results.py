"""What the review makes of one model."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import pandas as pd

from shortcut_audit.audits.protocol import CasePictures
from shortcut_audit.core.storage import (
    Arrays,
    Frames,
    PredictionTables,
    Stored,
    arrays_in,
    predictions_in,
    tables_in,
)
from shortcut_audit.core.summaries import summary_table
from shortcut_audit.edits.config import Spread

CHECK_KEYS = {
    **dict.fromkeys(["attribute", "reference", "level", "class_name"], "str"),
    "limit": "float64",
    "verdict": "str",
    "doubt": "str",
}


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
class EditedScores(Stored):
    # By the name of the marker or perturbation. Counterfactuals lie under `redrawn/`.
    predictions: PredictionTables
    # One image under each edit.
    examples: Arrays
    spread: Spread


@dataclass(frozen=True)
class ModelReview(Stored):
    summary: pd.DataFrame
    findings: pd.DataFrame
    unexamined: pd.DataFrame
    curves: pd.DataFrame
    # Of a model that is compared with another: the `replicates` of what its edits show.
    paired: Frames = field(default_factory=dict)
    subgroups: pd.DataFrame = field(default_factory=pd.DataFrame)
    # The differences from the model's known scores.
    known: pd.DataFrame = field(default_factory=pd.DataFrame)
    # What the pages show of a model with images.
    predictions: PredictionTables = field(default_factory=dict)
    edited: PredictionTables = field(default_factory=dict)
    examples: Arrays = field(default_factory=dict)
    pictures: CasePictures | None = None
    # In a study: the checks of the counterfactuals, and the first fold of each attribute's.
    checks: pd.DataFrame = field(default_factory=partial(summary_table, (), CHECK_KEYS))
    folds: Mapping[str, Fold] = field(default_factory=dict)


Results = Mapping[str, ModelReview]
