"""The benchmark's tables as the report shows them: one row a model, over all its seeds."""

from collections.abc import Iterator

import pandas as pd

from shortcut_audit.edits.config.injection import Rates


def by_rates(rows: pd.DataFrame) -> Iterator[tuple[Rates, pd.DataFrame]]:
    """The control comes first."""
    for rates, own in rows.groupby(["inject_p", "other_p"], sort=False):
        yield Rates(*rates), own


def rates_label(rates: Rates) -> str:
    return f"{rates.inject_p:g}%" + (f", others {rates.other_p:g}%" if rates.other_p else "")


def series(rows: pd.DataFrame, label: str) -> Iterator[tuple[pd.DataFrame, str]]:
    """A curve for each rate of the other classes, with its label."""
    for other_p, own in rows.groupby("other_p"):
        yield own, label + (f", others {other_p:g}%" if other_p else "")
