"""Cross-fitting by group, for networks that must learn from images that are all test data."""

import numpy as np
import pandas as pd

from shortcut_audit.core.seeds import seed_for

# Each auxiliary network is trained once per fold, on the other folds.
FOLDS = 2
ONE_IN_VALIDATION = 8


def fold_of(samples: pd.DataFrame, folds: int, purpose: str = "fold") -> pd.Series:
    groups = samples["group_id"]
    return groups.map({group: seed_for(purpose, group) % folds for group in groups.unique()})


def fold_view(samples: pd.DataFrame, fold: int) -> pd.DataFrame:
    """The samples with this fold as their test split. A study with a training split keeps it."""
    if (samples["split"] == "train").any():
        return samples
    held_out = [fold_of(samples, FOLDS) == fold, fold_of(samples, ONE_IN_VALIDATION, "val") == 0]
    return samples.assign(split=np.select(held_out, ["test", "val"], "train"))
