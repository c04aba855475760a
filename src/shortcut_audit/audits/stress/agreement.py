"""Compares forecast changes with real ones. Each point is one model, seed and shift."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from shortcut_audit.core.bootstrap import recentred
from shortcut_audit.core.metrics import Floats, kendall, pearson
from shortcut_audit.core.predictions import REAL_TARGET
from shortcut_audit.core.summaries import Row, estimate, missing
from shortcut_audit.generators.store import NULL_EDIT

KEYS = {"shift": "str", "generator": "str", "test": "str", "score": "str"}
POINT = ["shift", "model", "seed", "metric"]
NO_CHANGE = "no_change"
FEWEST_POINTS = 3


def agreement(changes: pd.DataFrame) -> Iterator[Row]:
    """Yields the agreement for each shift, and for all shifts in rows without a `shift`."""
    changes = changes[[np.isfinite(values[0]) for values in changes["replicates"]]]
    real = changes[changes["test"] == REAL_TARGET]
    no_change = real.assign(
        test=NO_CHANGE, replicates=[np.zeros_like(r) for r in real["replicates"]]
    )
    forecasts = pd.concat([changes[~changes["test"].isin([REAL_TARGET, NULL_EDIT])], no_change])
    points = forecasts.merge(real[[*POINT, "replicates"]], on=POINT, suffixes=("", "_real"))
    for (generator, test, score), test_points in points.groupby(
        ["generator", "test", "metric"], dropna=False, sort=False
    ):
        for shift, shift_points in [(None, test_points), *test_points.groupby("shift", sort=False)]:
            keys = {"shift": shift, "generator": generator, "test": test, "score": score}
            pair = (
                np.stack(shift_points[name].to_list(), axis=1)
                for name in ("replicates", "replicates_real")
            )
            yield from (keys | row for row in _measures(*pair))


def _measures(predicted: Floats, real: Floats) -> Iterator[Row]:
    """Scores one forecast. Both arrays are replicates x points.

    Noise in the real changes raises the error and lowers the correlations.
    """
    n = real.shape[1]
    yield estimate("mae", recentred(np.abs(predicted - real).mean(axis=1)).clip(min=0), n, "")
    if n < FEWEST_POINTS:
        yield from (
            missing(name, n, "too few models and shifts") for name in ("pearson", "kendall")
        )
        return
    correlations = {
        "pearson": pearson(predicted, real, np.ones_like(real)),
        "kendall": kendall(predicted, real),
    }
    for name, replicates in correlations.items():
        yield estimate(
            name,
            recentred(replicates).clip(-1, 1),
            n,
            "the forecast or the real change is constant",
        )
