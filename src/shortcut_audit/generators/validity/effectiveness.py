"""Whether a shift's counterfactuals may stand in for its target."""

import pandas as pd

from shortcut_audit.core.summaries import Row, row_of
from shortcut_audit.generators.validity.limits import (
    MIN_CLASSIFIER_GAP,
    MIN_CLOSED_SHARE,
    MIN_HELD_OUT_IMAGES,
    check_limit,
)

UNCONVINCED = "the attribute classifier still takes too many counterfactuals for the source"


def effectiveness(quality: pd.DataFrame) -> Row:
    """Checks one generator on one shift, from their rows in the counterfactuals' summary."""
    row = row_of(quality[quality["attribute"] == quality["intervention"]], "accuracy")
    row, failure_reason = (
        check_limit(row, UNCONVINCED, least_effectiveness(quality)),
        failure_reason_of(quality),
    )
    unchecked = {} if failure_reason in (None, UNCONVINCED) else {"verdict": "inconclusive"}
    return row | {"metric": "effectiveness", "doubt": failure_reason} | unchecked


def failure_reason_of(summary: pd.DataFrame) -> str | None:
    """Why one generator's images for one shift cannot be trusted, if they cannot."""
    rows = _intervened_attribute(summary)
    if (fewest := rows["n"][["accuracy", "accuracy_real"]].min()) < MIN_HELD_OUT_IMAGES:
        return f"a domain has only {fewest} held-out images to check the edit with"
    share = rows["value"]
    gap = share["accuracy_real"] - share["accuracy_null_edit"]
    if not gap >= MIN_CLASSIFIER_GAP:
        return (
            "the attribute classifier cannot tell the domains apart well enough to check the edit"
        )
    if share["accuracy"] < least_effectiveness(summary):
        return UNCONVINCED
    return None


def least_effectiveness(summary: pd.DataFrame) -> float:
    """The share of the counterfactuals that the attribute classifier must take for the target."""
    null, real = _intervened_attribute(summary)["value"][["accuracy_null_edit", "accuracy_real"]]
    return null + MIN_CLOSED_SHARE * (real - null)


def _intervened_attribute(summary: pd.DataFrame) -> pd.DataFrame:
    return summary[summary["attribute"] == summary["intervention"]].set_index("metric")
