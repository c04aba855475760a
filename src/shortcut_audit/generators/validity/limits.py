"""The limits that generated images are held against."""

import math

from shortcut_audit.core.checks import Limit
from shortcut_audit.core.summaries import Row

MAX_NULL_EDIT_L1, MIN_DISTANCE_CLOSED = 5, 0.25
MIN_LABEL_AUC, MIN_LABEL_KEPT, MAX_LABEL_DRIFT = 0.6, 0.5, 1 / 3
MIN_UNCHANGED, MAX_ERROR_IN_SPREADS = 0.8, 0.5
# Of the error of a constant guess.
MAX_JUDGE_ERROR_SHARE = 0.5

# A judge must say "target" this much more often for the real target than for null edits,
MIN_JUDGE_GAP = 0.4
# and counterfactuals must come this share of the way from one to the other.
MIN_CLOSED_SHARE = 0.75


def held(row: Row, doubt: str, least: float = -math.inf, most: float = math.inf) -> Row:
    """An edit is rejected, with the `doubt`, as soon as its value lies beyond the limit."""
    limit, row = Limit(least, most), row | {"limit": least if math.isfinite(least) else most}
    row |= {"verdict": limit.verdict(row.get("low", math.nan), row.get("high", math.nan))}
    return row | {"doubt": doubt} if limit.excess(row.get("value", math.nan)) > 0 else row
