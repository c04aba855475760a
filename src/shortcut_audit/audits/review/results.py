"""What its steps have made, for its checks and its section."""

from collections.abc import Mapping
from dataclasses import dataclass

import pandas as pd

from shortcut_audit.audits.review.counterfactuals import Fold
from shortcut_audit.core.folders import Arrays, Frames


@dataclass(frozen=True)
class Results:
    summary: pd.DataFrame
    # Of the counterfactuals.
    checks: pd.DataFrame
    # By model.
    findings: Frames
    unexamined: Frames
    predictions: Frames
    known: Frames
    # By model and edit: one image.
    examples: Mapping[str, Arrays]
    # By attribute: the first fold of its counterfactuals.
    folds: Mapping[str, Fold]
