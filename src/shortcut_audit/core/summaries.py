"""The long table that every audit writes: key columns, then an estimate with its interval."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from shortcut_audit.core.bootstrap import MIN_DEFINED_SHARE, Replicates

Row = dict[str, Any]
ESTIMATE_COLUMNS = {
    "metric": "str",
    "value": "float64",
    "low": "float64",
    "high": "float64",
    "n": "Int64",
    "reason": "str",
}


def estimate(metric: str, replicates: Replicates, n: int, undefined: str, level: int = 95) -> Row:
    """A value with its percentile interval; `undefined` says why it would be missing."""
    value, draws = replicates[0], replicates[1:]
    if np.isnan(value):
        return missing(metric, n, undefined)
    row = {"metric": metric, "value": value, "n": n}
    draws = draws[~np.isnan(draws)]
    if len(draws) < MIN_DEFINED_SHARE * (len(replicates) - 1):
        return {**row, "reason": "too few independent cases for an interval"}
    low, high = np.percentile(draws, [50 - level / 2, 50 + level / 2])
    return {**row, "low": low, "high": high}


def missing(metric: str, n: int, reason: str) -> Row:
    return {"metric": metric, "n": n, "reason": reason}


def typed_table(rows: Any, columns: Mapping[str, str]) -> pd.DataFrame:
    """`columns` maps each column to its type. One that the rows lack is missing."""
    return pd.DataFrame(rows, columns=list(columns)).astype(columns)


def summary_table(rows: Iterable[Row], keys: Mapping[str, str]) -> pd.DataFrame:
    """`keys` maps each key column to its type; a key that a row lacks is missing."""
    return typed_table(list(rows), {**keys, **ESTIMATE_COLUMNS})


def row_of(summary: pd.DataFrame, metric: str) -> Row:
    """The summary's only estimate of that metric, without the keys."""
    (row,) = summary.loc[summary["metric"] == metric, list(ESTIMATE_COLUMNS)].to_dict("records")
    return row
