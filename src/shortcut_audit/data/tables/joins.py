"""Joins the tables of a dataset that ships several."""

from collections.abc import Mapping, Sequence

import pandas as pd

from shortcut_audit.core.errors import AuditError
from shortcut_audit.data.tables.columns import column, has_column, keys_of, places


def joined(table: pd.DataFrame, other: pd.DataFrame, on: Sequence[str]) -> pd.DataFrame:
    """Adds the further columns of `other` to `table`. They are blank where no row matches."""
    added = other.loc[:, [not has_column(table, name) for name in other.columns]]
    keys = _keys(other, on)
    distinct = ~added.assign(_key=keys).duplicated()
    if (clash := keys[distinct].duplicated(keep=False)).any():
        raise AuditError(
            f"{places(column(other, on[-1])[distinct][clash])}: a table to be joined lists this "
            "key with different values. Keep one row for each."
        )
    if not keys.isin(table_keys := _keys(table, on)).any():
        raise AuditError(
            f"The dataset's tables share no value of {' and '.join(on)}. Were they changed, or "
            "are they from different releases?"
        )
    matched = added[distinct].set_axis(keys[distinct]).reindex(table_keys).fillna("")
    return pd.concat([table, matched.set_axis(table.index)], axis=1)


def stacked(tables: Mapping[str, pd.DataFrame]) -> pd.DataFrame:
    """Stacks one table per split, and adds the column `split`."""
    parts = [
        table.loc[:, table.columns != ""]
        .assign(split=split)
        .set_axis(table.index.astype(str) + f" of the {split} table")
        for split, table in tables.items()
    ]
    return pd.concat(parts).fillna("")


def names_of(indicators: pd.DataFrame) -> pd.Series:
    """Turns indicator columns into one column that lists the names of those set in each row."""
    cells = [str(indicators.columns[row].tolist()) for row in indicators.to_numpy(dtype=bool)]
    return pd.Series(cells, indicators.index, "str")


def _keys(table: pd.DataFrame, on: Sequence[str]) -> pd.Series:
    first, *rest = (keys_of(column(table, name)) for name in on)
    return sum(("/" + keys for keys in rest), first)
