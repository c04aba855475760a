"""Whether edited images look real, by their artefact scores beside those of real images."""

from collections.abc import Callable, Iterator

import pandas as pd

from shortcut_audit.core.bootstrap import Replicates
from shortcut_audit.core.summaries import Row, estimate, missing
from shortcut_audit.generators.validity.limits import held

FEWEST_REAL = 20
# An image is unusual if fewer than this share of real ones have so strange a place.
UNUSUAL_SHARE, MAX_UNUSUAL = 0.05, 0.25
# It is smeared if its texture is as rare as this, and it has lost its original's fine detail too.
# Either alone is no fault: a true edit may move the anatomy, or add a grain that is slightly off.
SMEARED_SHARE, LEAST_STRUCTURE, MAX_SMEARED = 0.1, 0.8, 1 / 3


def look_checks(
    made: pd.DataFrame, real: pd.DataFrame, mean: Callable[[pd.Series], Replicates]
) -> Iterator[Row]:
    """`mean` resamples the share of the `made` images for which something holds."""
    unusual = made["score"] > real["score"].quantile(1 - UNUSUAL_SHARE)
    rare = made["texture"] > real["texture"].quantile(1 - SMEARED_SHARE)
    smeared = rare & (made["structure"] < LEAST_STRUCTURE)
    for metric, found, doubt, most in (
        ("unusual", unusual, "too many counterfactuals show what no real image does", MAX_UNUSUAL),
        ("smeared", smeared, "the edit smears the anatomy, so it does not look real", MAX_SMEARED),
    ):
        row = missing(metric, len(made), "the target has too few held-out images")
        if len(real) >= FEWEST_REAL:
            row = estimate(metric, mean(found), len(made), "the source has no test image")
        yield held(row, doubt, most=most)
