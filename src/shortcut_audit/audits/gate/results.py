"""What a comparison makes of two models."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pandas as pd

from shortcut_audit.audits.gate.config import GATED
from shortcut_audit.core.storage import Stored
from shortcut_audit.core.summaries import Row, summary_table

# What identifies an estimate of one model, apart from its threshold.
SHARED_KEYS = ["task", "attribute", "level", "reference", "other_attribute", "other_level"]
SHARED_KEYS += ["class_name", "basis", "test"]
KEYS = {
    **dict.fromkeys(["model", "baseline", *SHARED_KEYS, "kind"], "str"),
    **dict.fromkeys(["threshold", "baseline_threshold"], "float64"),
    **dict.fromkeys(["model_value", "baseline_value"], "float64"),
    **dict.fromkeys(["standard_error", "groups", "lent", "accepted", "doubt"], "float64"),
    "is_balanced": "boolean",
}
# The metric whose value is the threshold at which the new model flags as many images as the old.
MATCHING = "matching_threshold"


def differences_table(rows: Iterable[Row]) -> pd.DataFrame:
    """A target is also a level, and an end of a quantity may be one of its bins."""
    keys = ["model", "baseline", *SHARED_KEYS, "metric", "threshold"]
    return summary_table(rows, KEYS).drop_duplicates(keys, ignore_index=True)


@dataclass(frozen=True)
class Differences(Stored):
    summary: pd.DataFrame
    # The images that one model gets right and the other wrong.
    cases: pd.DataFrame = field(default_factory=pd.DataFrame)

    @cached_property
    def gated(self) -> pd.DataFrame:
        """The rates and AUCs of each group. A stored summary may lack the newer columns."""
        rows = self.summary.reindex(columns=list({**KEYS, **self.summary.dtypes})).astype(KEYS)
        kinds = np.select(
            [rows["attribute"].isna(), rows["other_level"].isna()], ["all", "level"], "pair"
        )
        defaults = {"kind": pd.Series(kinds, rows.index), "groups": rows["n"].astype(float)}
        rows = rows.fillna(defaults | {"lent": 0, "accepted": 0, "doubt": 0, "is_balanced": False})
        return rows[rows["basis"].isna() & rows["metric"].isin(GATED)]
