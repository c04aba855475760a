"""The checks that generated images must pass before any audit believes them."""

import math
from collections.abc import Callable, Iterator

import pandas as pd

from shortcut_audit.core.bootstrap import Replicates
from shortcut_audit.core.checks import AcceptanceRange, Check
from shortcut_audit.core.findings import EDITED, Finding
from shortcut_audit.core.summaries import Row, estimate, missing, row_of
from shortcut_audit.core.wording import PERCENT, PLAIN, number
from shortcut_audit.core.wording import estimate as worded

# A null edit may be off by this many grey levels, which is barely visible.
MAX_NULL_EDIT_L1 = 5
# In the model's features, an edit must close this share of the distance to the real target.
MIN_DISTANCE_CLOSED = 0.25
# A label classifier with a lower AUC is too near chance to check an edit.
MIN_LABEL_AUC = 0.6
# An edit must keep this share of the label classifier's AUC above chance.
MIN_LABEL_KEPT = 0.5
# An edit may move a class by this share of the way to another class.
MAX_LABEL_DRIFT = 1 / 3
# Another discrete attribute must keep its prediction in this share of the images.
MIN_UNCHANGED = 0.8
# Another continuous attribute may be off by this share of its spread, beyond the usual error.
MAX_ERROR_IN_SPREADS = 0.5
# An attribute classifier's error may be at most this share of a constant prediction's error.
MAX_CLASSIFIER_ERROR_SHARE = 0.5
# A check needs this many held-out images of a domain.
MIN_HELD_OUT_IMAGES = 20
# An attribute classifier must predict "target" this much more often for the real target than for
# null edits.
MIN_CLASSIFIER_GAP = 0.4
# Counterfactuals must close this share of the gap between null edits and the real target.
MIN_CLOSED_SHARE = 0.75
INEFFECTIVE = "the attribute classifier still takes too many counterfactuals for the source"
# An image is unusual if fewer than this share of real ones have so high an anomaly score.
UNUSUAL_SHARE = 0.05
MAX_UNUSUAL = 0.25
# An image is smeared if its texture is this rare, and it has lost its original's fine detail too.
# Either alone is no fault: a true edit may move the anatomy, or add a grain that is slightly off.
SMEARED_SHARE = 0.1
LEAST_STRUCTURE = 0.8
# This rejects NIH's children edited into adults, and accepts simulated scanners.
MAX_SMEARED = 1 / 3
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


def check_limit(
    row: Row, failure_reason: str, least: float = -math.inf, most: float = math.inf
) -> Row:
    """Adds the limit and a verdict to the row.

    The edit is rejected, with the `failure_reason`, as soon as its value lies beyond the limit.
    """
    limit = AcceptanceRange(least, most)
    row = row | {"limit": least if math.isfinite(least) else most}
    row |= {"verdict": limit.verdict(row.get("low", math.nan), row.get("high", math.nan))}
    return row | {"doubt": failure_reason} if limit.excess(row.get("value", math.nan)) > 0 else row


def effectiveness(quality: pd.DataFrame) -> Row:
    """Checks one generator on one shift, from their rows in the counterfactuals' summary."""
    row = row_of(quality[quality["attribute"] == quality["intervention"]], "accuracy")
    row = check_limit(row, INEFFECTIVE, _least_effectiveness(quality))
    failure_reason = failure_reason_of(quality)
    unchecked = {} if failure_reason in (None, INEFFECTIVE) else {"verdict": "inconclusive"}
    return row | {"metric": "effectiveness", "doubt": failure_reason} | unchecked


def failure_reason_of(summary: pd.DataFrame) -> str | None:
    """Says why one generator's images for one shift cannot be trusted, if they cannot."""
    rows = _intervened_attribute(summary)
    if (fewest := rows["n"][["accuracy", "accuracy_real"]].min()) < MIN_HELD_OUT_IMAGES:
        return f"a domain has only {fewest} held-out images to check the edit with"
    share = rows["value"]
    if not share["accuracy_real"] - share["accuracy_null_edit"] >= MIN_CLASSIFIER_GAP:
        return (
            "the attribute classifier cannot tell the domains apart well enough to check the edit"
        )
    if share["accuracy"] < _least_effectiveness(summary):
        return INEFFECTIVE
    return None


def _least_effectiveness(summary: pd.DataFrame) -> float:
    """Returns the share of the counterfactuals that must be classified as the target."""
    null, real = _intervened_attribute(summary)["value"][["accuracy_null_edit", "accuracy_real"]]
    return null + MIN_CLOSED_SHARE * (real - null)


def _intervened_attribute(summary: pd.DataFrame) -> pd.DataFrame:
    return summary[summary["attribute"] == summary["intervention"]].set_index("metric")


def artefact_checks(
    generated: pd.DataFrame, real: pd.DataFrame, mean: Callable[[pd.Series], Replicates]
) -> Iterator[Row]:
    """Compares anomaly scores. `mean` resamples the share of generated images that are flagged."""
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


def edit_finding(row: Row, subject: str) -> Finding:
    """Turns a check's row into a finding, which concerns the evidence and never the model."""
    name, side, style = MEASURES[row["metric"]]
    cells = pd.Series({"value": None, "low": None} | row)
    reason = f"{name.format(row.get('attribute'))}: {worded(cells, style)}."
    if pd.notna(row["limit"]):
        reason += f" It should be {side} {number(row['limit'], style)}."
    if pd.notna(failure_reason := row.get("doubt")):
        reason += f" The counterfactuals are not used, because {failure_reason}."
    details = row | {"basis": EDITED, side.removeprefix("at "): row["limit"]}
    return EDIT.finding(row["verdict"], reason, subject, details=details)
