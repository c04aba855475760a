"""Whether edited images look real, by their artefact scores beside those of real images."""

from collections.abc import Callable, Iterator

import pandas as pd

from shortcut_audit.core.bootstrap import Replicates
from shortcut_audit.core.summaries import Row, estimate, missing
from shortcut_audit.generators.validity.limits import MIN_HELD_OUT_IMAGES, check_limit

# An image is unusual if fewer than this share of real ones have so strange a place.
UNUSUAL_SHARE, MAX_UNUSUAL = 0.05, 0.25
# An image is smeared if its texture is this rare, and it has lost its original's fine detail too.
# Either alone is no fault: a true edit may move the anatomy, or add a grain that is slightly off.
SMEARED_SHARE, LEAST_STRUCTURE, MAX_SMEARED = 0.1, 0.8, 1 / 3


def artefact_checks(
    generated: pd.DataFrame, real: pd.DataFrame, mean: Callable[[pd.Series], Replicates]
) -> Iterator[Row]:
    """`mean` resamples the share of the `generated` images for which a condition holds."""
    unusual = generated["score"] > real["score"].quantile(1 - UNUSUAL_SHARE)
    rare = generated["texture"] > real["texture"].quantile(1 - SMEARED_SHARE)
    smeared = rare & (generated["structure"] < LEAST_STRUCTURE)
    for metric, flagged, failure_reason, most in (
        ("unusual", unusual, "too many counterfactuals show what no real image does", MAX_UNUSUAL),
        ("smeared", smeared, "the edit smears the anatomy, so it does not look real", MAX_SMEARED),
    ):
        row = missing(metric, len(generated), "the target has too few held-out images")
        if len(real) >= MIN_HELD_OUT_IMAGES:
            row = estimate(metric, mean(flagged), len(generated), "the source has no test image")
        yield check_limit(row, failure_reason, most=most)
