"""Whether a shift's counterfactuals may stand in for its target."""

import pandas as pd

from shortcut_audit.core.summaries import Row, row_of
from shortcut_audit.generators.validity.limits import MIN_CLOSED_SHARE, MIN_JUDGE_GAP, held

FEWEST_IMAGES = 20
UNCONVINCED = "the judge still takes too many counterfactuals for the source"


def effectiveness(quality: pd.DataFrame) -> Row:
    """From one generator's rows for one shift in the summary of the counterfactuals."""
    row = row_of(quality[quality["attribute"] == quality["intervention"]], "accuracy")
    row, doubt = held(row, UNCONVINCED, least_effectiveness(quality)), doubt_about(quality)
    unchecked = {} if doubt in (None, UNCONVINCED) else {"verdict": "inconclusive"}
    return row | {"metric": "effectiveness", "doubt": doubt} | unchecked


def doubt_about(summary: pd.DataFrame) -> str | None:
    """Why one generator's images for one shift cannot be trusted, if they cannot."""
    rows = _own_attribute(summary)
    if (fewest := rows["n"][["accuracy", "accuracy_real"]].min()) < FEWEST_IMAGES:
        return f"a domain has only {fewest} held-out images to check the edit with"
    share = rows["value"]
    gap = share["accuracy_real"] - share["accuracy_null_edit"]
    if not gap >= MIN_JUDGE_GAP:
        return "the judge cannot tell the domains apart well enough to check the edit"
    if share["accuracy"] < least_effectiveness(summary):
        return UNCONVINCED
    return None


def least_effectiveness(summary: pd.DataFrame) -> float:
    """The share of the counterfactuals that the judge must take for the target."""
    null, real = _own_attribute(summary)["value"][["accuracy_null_edit", "accuracy_real"]]
    return null + MIN_CLOSED_SHARE * (real - null)


def _own_attribute(summary: pd.DataFrame) -> pd.DataFrame:
    return summary[summary["attribute"] == summary["intervention"]].set_index("metric")
