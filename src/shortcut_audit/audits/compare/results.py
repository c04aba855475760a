"""What a comparison makes of two models."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from shortcut_audit.audits.compare.config import GATED
from shortcut_audit.core.storage import Stored

# What identifies an estimate of one model, apart from its threshold.
SHARED_KEYS = ["task", "attribute", "level", "reference", "other_attribute", "other_level"]
SHARED_KEYS += ["class_name", "basis", "test"]
KEYS = {
    **dict.fromkeys(["model", "baseline", *SHARED_KEYS, "kind"], "str"),
    **dict.fromkeys(
        ["threshold", "baseline_threshold", "model_value", "baseline_value"], "float64"
    ),
    **dict.fromkeys(["standard_error", "groups", "lent", "accepted", "doubt"], "float64"),
}
# The metric whose value is the threshold at which the new model flags as many images as the old.
MATCHING = "matching_threshold"


@dataclass(frozen=True)
class Differences(Stored):
    summary: pd.DataFrame
    # The images that one model gets right and the other wrong.
    cases: pd.DataFrame

    @cached_property
    def gated(self) -> pd.DataFrame:
        """The rates and AUCs of each group. A stored summary may lack the newer columns."""
        rows = self.summary.reindex(columns=list({**KEYS, **self.summary.dtypes})).astype(KEYS)
        kinds = np.select(
            [rows["attribute"].isna(), rows["other_level"].isna()], ["all", "level"], "pair"
        )
        defaults = {"kind": pd.Series(kinds, rows.index), "groups": rows["n"].astype(float)}
        rows = rows.fillna(defaults | {"lent": 0, "accepted": 0, "doubt": 0})
        return rows[rows["basis"].isna() & rows["metric"].isin(GATED)]
