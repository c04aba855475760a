"""The tables of the estimate without labels."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cache, partial

import pandas as pd

from shortcut_audit.core.storage import Stored
from shortcut_audit.core.summaries import ESTIMATE_COLUMNS, Row, typed_table

KEYS = dict.fromkeys(["model", "shift", "task", "class_name"], "str") | {"threshold": "float64"}
# The top of a range if it is corrected for the number of tasks and sites, and if it also allows for
# a wrong prevalence.
BOUNDS = ["corrected_high", "doubted_high"]
COLUMNS = {
    "summary": {"method": "str"} | ESTIMATE_COLUMNS | dict.fromkeys(BOUNDS, "float64"),
    # A row for each class. Its `problem` says why it has no estimate.
    "changes": dict.fromkeys(["problem", "patients", "appearance", "prevalence"], "str")
    | dict.fromkeys(["has_forecast", "has_labels", "is_selective"], "boolean")
    | dict.fromkeys(["images", "labelled", "counted", "left_out", "fewest", "needed"], "Int64")
    | dict.fromkeys(["width", "least_sensitivity", "least_specificity"], "float64"),
    "worklist": {"order": "int64", "sample_id": "object", "score": "float64", "stratum": "int64"},
    "histogram": dict.fromkeys(["score", "expected", "observed"], "float64"),
    "prevalences": {"prevalence": "float64"} | ESTIMATE_COLUMNS,
}
# These are values of the summary's `method`, beside the names of the baselines.
ESTIMATE = "estimate"
REFERENCE = "home"
MEASURED = "measured"
WITHOUT_LABELS = "without_labels"


@cache
def _empty(name: str) -> pd.DataFrame:
    return typed_table([], KEYS | COLUMNS[name])


@dataclass(frozen=True)
class Results(Stored):
    summary: pd.DataFrame
    changes: pd.DataFrame
    worklist: pd.DataFrame
    histogram: pd.DataFrame
    prevalences: pd.DataFrame = field(default_factory=partial(_empty, "prevalences"))

    @classmethod
    def of(cls, keys: Row, **tables: pd.DataFrame | list[Row]) -> "Results":
        typed = {name: _empty(name) for name in COLUMNS}
        for name, rows in tables.items():
            typed[name] = typed_table(pd.DataFrame(rows).assign(**keys), KEYS | COLUMNS[name])
        return cls(**typed)

    @classmethod
    def joined(cls, parts: Iterable["Results"]) -> "Results":
        listed = [*parts] or [cls.of({})]
        return cls(*(pd.concat([vars(p)[n] for p in listed], ignore_index=True) for n in COLUMNS))

    def about(self, facts: pd.Series) -> "Results":
        """Returns the rows of the class that a row of `changes` is about."""
        keys = facts[list(KEYS)].dropna()
        return Results(*(t[(t[keys.index] == keys).all(axis=1)] for t in vars(self).values()))
