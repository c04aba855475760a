"""How a subset differs from other samples, in many respects at once."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from scipy.special import stdtr

from shortcut_audit.core.bootstrap import Bootstrap
from shortcut_audit.core.metrics import Floats
from shortcut_audit.core.summaries import Row, estimate, missing

FEWEST_GROUPS_PER_SET = 5
TOO_FEW_GROUPS = f"one of the two sets has fewer than {FEWEST_GROUPS_PER_SET} groups"


def contrasts(values: Floats, rows: pd.DataFrame, seed: int) -> Iterator[Row]:
    """Yields each column's mean in the `_selected` rows minus its mean in the other rows.

    A test takes the larger of two standard errors. The bootstrap's error misses a rare value that a
    small set happens to lack. The error under the null of equal sets misses a rare value that a
    small set happens to have.
    """
    inside = rows["_selected"].to_numpy(bool)
    sides = np.flatnonzero(inside), np.flatnonzero(~inside)
    groups = min(rows["group_id"].iloc[side].nunique() for side in sides)
    if groups < FEWEST_GROUPS_PER_SET:
        yield from (missing("difference", len(sides[0]), TOO_FEW_GROUPS) for _ in values.T)
        return
    bootstrap = Bootstrap(rows["group_id"], seed)
    selected, others = (bootstrap.mean(values[side], side) for side in sides)
    differences, spread = selected - others, values.std(axis=0) + 1e-12
    weights = np.where(inside, 1 / len(sides[0]), -1 / len(sides[1]))
    null_error = spread * _null_standard_error(
        (values - values.mean(axis=0)) / spread, weights, rows
    )
    error = np.maximum(np.nanstd(differences[1:], axis=0), null_error)
    p_values = holm(2 * stdtr(groups - 1, -np.abs(differences[0]) / error))
    for column, replicates in enumerate(differences.T):
        yield estimate("difference", replicates, len(sides[0]), TOO_FEW_GROUPS) | {
            "subset": selected[0, column],
            "others": others[0, column],
            "effect_size": replicates[0] / spread[column],
            "p_adjusted": p_values[column],
        }


def _null_standard_error(standardised: Floats, weights: Floats, rows: pd.DataFrame) -> Floats:
    """Returns the standard error of the weighted sum if the two sets did not differ.

    Samples of one group are taken to be as correlated as they are in the data.
    """
    groups = rows["group_id"].to_numpy()
    sums, sizes = pd.DataFrame(standardised).groupby(groups).sum(), np.unique_counts(groups).counts
    products = (sums.to_numpy() ** 2).sum(axis=0) - (standardised**2).sum(axis=0)
    intraclass_correlation = (products / max(sizes @ (sizes - 1), 1)).clip(0, 1)
    group_term = (pd.Series(weights).groupby(groups).sum() ** 2).sum()
    return np.sqrt(
        (1 - intraclass_correlation) * (weights @ weights) + intraclass_correlation * group_term
    )


def holm(p_values: Floats) -> Floats:
    """Adjusts p-values to control the family-wise error rate (Holm, 1979)."""
    order = np.argsort(p_values)
    rising = np.maximum.accumulate(p_values[order] * np.arange(len(order), 0, -1))
    return rising.clip(max=1)[np.argsort(order)]
