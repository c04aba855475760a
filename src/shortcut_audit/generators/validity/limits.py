"""The limits that generated images must meet."""

import math

from shortcut_audit.core.checks import AcceptanceRange
from shortcut_audit.core.summaries import Row

MAX_NULL_EDIT_L1, MIN_DISTANCE_CLOSED = 5, 0.25
MIN_LABEL_AUC, MIN_LABEL_KEPT, MAX_LABEL_DRIFT = 0.6, 0.5, 1 / 3
MIN_UNCHANGED, MAX_ERROR_IN_SPREADS = 0.8, 0.5
# An attribute classifier's error may be at most this share of a constant prediction's error.
MAX_CLASSIFIER_ERROR_SHARE = 0.5
# A check needs this many held-out images of a domain.
MIN_HELD_OUT_IMAGES = 20

# An attribute classifier must predict "target" this much more often for the real target than for
# null edits.
MIN_CLASSIFIER_GAP = 0.4
# Counterfactuals must close this share of the gap between null edits and the real target.
MIN_CLOSED_SHARE = 0.75


def check_limit(
    row: Row, failure_reason: str, least: float = -math.inf, most: float = math.inf
) -> Row:
    """Adds the limit and a verdict to the row.

    The edit is rejected, with the `failure_reason`, as soon as its value lies beyond the limit.
    """
    limit, row = (
        AcceptanceRange(least, most),
        row | {"limit": least if math.isfinite(least) else most},
    )
    row |= {"verdict": limit.verdict(row.get("low", math.nan), row.get("high", math.nan))}
    return row | {"doubt": failure_reason} if limit.excess(row.get("value", math.nan)) > 0 else row
