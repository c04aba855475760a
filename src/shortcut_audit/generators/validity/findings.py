"""The checks of an edit as findings. They concern the evidence, and never the model."""

import pandas as pd

from shortcut_audit.core.checks import Check
from shortcut_audit.core.findings import EDITED, Finding
from shortcut_audit.core.summaries import Row
from shortcut_audit.core.wording import PERCENT, PLAIN, estimate, number

# What each check measures, on which side of its limit it must lie, and how it is written.
MEASURES = {
    "effectiveness": ("Taken for the target", "at least", PERCENT),
    "null_edit_l1": ("Error of a null edit, in grey levels", "at most", PLAIN),
    "label_kept": (
        "Label kept, as a share of the label classifier's AUC above chance",
        "at least",
        PERCENT,
    ),
    "label_drift": ("Drift, as a share of the way to another class", "at most", PERCENT),
    "unchanged": ("Prediction of {} unchanged", "at least", PERCENT),
    "mae": ("Error in {}", "at most", "#.3g"),
    "distance_closed": ("Distance closed in the model's features", "at least", PERCENT),
    "smeared": ("Smeared", "at most", PERCENT),
    "unusual": ("Stranger than 95% of real target images", "at most", PERCENT),
}
EDIT = Check("edit", "Counterfactuals of “{}”", role="evidence")


def edit_finding(row: Row, subject: str) -> Finding:
    """Turns a row of a table of checks into a finding."""
    (name, side, style), cells = (
        MEASURES[row["metric"]],
        pd.Series({"value": None, "low": None} | row),
    )
    reason = f"{name.format(row.get('attribute'))}: {estimate(cells, style)}."
    if pd.notna(row["limit"]):
        reason += f" It should be {side} {number(row['limit'], style)}."
    if pd.notna(failure_reason := row.get("doubt")):
        reason += f" The counterfactuals are not used, because {failure_reason}."
    details = row | {"basis": EDITED, side.removeprefix("at "): row["limit"]}
    return EDIT.finding(row["verdict"], reason, subject, details=details)
