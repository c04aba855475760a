"""How a subset differs from other samples, in many respects at once."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from scipy.special import stdtr

from shortcut_audit.core.bootstrap import Bootstrap
from shortcut_audit.core.metrics import Floats
from shortcut_audit.core.summaries import Row, estimate, missing

FEWEST_GROUPS = 5
TOO_FEW = f"one of the two sets has fewer than {FEWEST_GROUPS} groups"


def contrasts(values: Floats, rows: pd.DataFrame, seed: int) -> Iterator[Row]:
    """For each column of `values`: the mean in the `_selected` rows, less that in the others.

    A test takes the larger of two standard errors. That of the bootstrap is blind to a rare value
    that a small set happens to lack, and that of equal sets to one that it happens to have.
    """
    inside = rows["_selected"].to_numpy(bool)
    sides = np.flatnonzero(inside), np.flatnonzero(~inside)
    groups = min(rows["group_id"].iloc[side].nunique() for side in sides)
    if groups < FEWEST_GROUPS:
        yield from (missing("difference", len(sides[0]), TOO_FEW) for _ in values.T)
        return
    bootstrap = Bootstrap(rows["group_id"], seed)
    selected, others = (bootstrap.mean(values[side], side) for side in sides)
    differences, spread = selected - others, values.std(axis=0) + 1e-12
    weights = np.where(inside, 1 / len(sides[0]), -1 / len(sides[1]))
    by_chance = spread * _chance_error((values - values.mean(axis=0)) / spread, weights, rows)
    error = np.maximum(np.nanstd(differences[1:], axis=0), by_chance)
    p_values = holm(2 * stdtr(groups - 1, -np.abs(differences[0]) / error))
    for own, replicates in enumerate(differences.T):
        yield estimate("difference", replicates, len(sides[0]), TOO_FEW) | {
            "subset": selected[0, own],
            "others": others[0, own],
            "effect_size": replicates[0] / spread[own],
            "p_adjusted": p_values[own],
        }


def _chance_error(standardised: Floats, weights: Floats, rows: pd.DataFrame) -> Floats:
    """Of the weighted sum if the sets did not differ, with one group's samples as alike as here."""
    groups = rows["group_id"].to_numpy()
    sums, sizes = pd.DataFrame(standardised).groupby(groups).sum(), np.unique_counts(groups).counts
    products = (sums.to_numpy() ** 2).sum(axis=0) - (standardised**2).sum(axis=0)
    likeness = (products / max(sizes @ (sizes - 1), 1)).clip(0, 1)
    together = (pd.Series(weights).groupby(groups).sum() ** 2).sum()
    return np.sqrt((1 - likeness) * (weights @ weights) + likeness * together)


def holm(p_values: Floats) -> Floats:
    """Corrected so that the chance of any false finding stays below the level (Holm, 1979)."""
    order = np.argsort(p_values)
    rising = np.maximum.accumulate(p_values[order] * np.arange(len(order), 0, -1))
    return rising.clip(max=1)[np.argsort(order)]
