"""What the estimate for a new site gives, from a study or from Python."""

from collections.abc import Iterable
from dataclasses import dataclass, fields

import pandas as pd

from shortcut_audit.core.summaries import ESTIMATE_COLUMNS, Row

KEYS = dict.fromkeys(["model", "shift", "task", "class_name"], "str") | {"threshold": "float64"}
COLUMNS = {
    "summary": {"method": "str"} | ESTIMATE_COLUMNS,
    # A row for each class. Its `problem` says why it has no estimate.
    "changes": dict.fromkeys(["problem", "patients", "appearance", "prevalence"], "str")
    | dict.fromkeys(["has_forecast", "has_labels", "is_selective"], "boolean")
    | dict.fromkeys(["images", "labelled", "counted", "left_out", "fewest", "needed"], "Int64")
    | dict.fromkeys(["width", "least_sensitivity", "least_specificity"], "float64"),
    "worklist": {"order": "int64", "sample_id": "object", "score": "float64", "stratum": "int64"},
    "histogram": dict.fromkeys(["score", "expected", "observed"], "float64"),
}
ESTIMATE, HOME, MEASURED, WITHOUT_LABELS = "estimate", "home", "measured", "without_labels"


@dataclass(frozen=True)
class Results:
    """Each table is named after its file."""

    summary: pd.DataFrame
    changes: pd.DataFrame
    worklist: pd.DataFrame
    histogram: pd.DataFrame

    @classmethod
    def of(cls, keys: Row, **tables: pd.DataFrame | list[Row]) -> "Results":
        typed = {}
        for name, columns in COLUMNS.items():
            table = pd.DataFrame(tables.get(name)).assign(**keys)
            typed[name] = table.reindex(columns=[*KEYS, *columns]).astype(KEYS | columns)
        return cls(**typed)

    @classmethod
    def joined(cls, parts: Iterable["Results"]) -> "Results":
        listed = [*parts] or [cls.of({})]
        return cls(*(pd.concat([getattr(p, n) for p in listed], ignore_index=True) for n in TABLES))

    def about(self, question: pd.Series) -> "Results":
        """The rows of the class that a row of `changes` is about."""
        keys = question[list(KEYS)].dropna()
        tables = (getattr(self, name) for name in TABLES)
        return Results(*(table[(table[keys.index] == keys).all(axis=1)] for table in tables))


TABLES = [field.name for field in fields(Results)]
