"""The benchmark's tables as the report shows them: one row for each model, over all its seeds."""

from collections.abc import Iterator

import pandas as pd

from shortcut_audit.edits.config import Rates


def by_rates(rows: pd.DataFrame) -> Iterator[tuple[Rates, pd.DataFrame]]:
    """The control comes first."""
    for rates, rate_rows in rows.groupby(["inject_p", "other_p"], sort=False):
        yield Rates(*rates), rate_rows


def rates_label(rates: Rates) -> str:
    return f"{rates.inject_p:g}%" + (f", others {rates.other_p:g}%" if rates.other_p else "")


def series(rows: pd.DataFrame, label: str) -> Iterator[tuple[pd.DataFrame, str]]:
    """Yields the rows and label of a curve for each injection rate of the other classes."""
    for other_p, curve_rows in rows.groupby("other_p"):
        yield curve_rows, label + (f", others {other_p:g}%" if other_p else "")
