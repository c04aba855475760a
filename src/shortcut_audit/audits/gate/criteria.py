"""The gate's findings and their advice, in words."""

import math

import pandas as pd

from shortcut_audit.audits.gate.config import AcceptedLoss
from shortcut_audit.audits.gate.results import SHARED_KEYS
from shortcut_audit.core.checks import Check, describe
from shortcut_audit.core.estimates import Estimate
from shortcut_audit.core.findings import Finding, Verdict
from shortcut_audit.core.links import levels_of
from shortcut_audit.core.wording import PERCENT, PLAIN, number, points, where

REGRESSION = Check("regression", "Against “{}”")
ACCEPTED = Check("accepted_loss", "An accepted loss", role="description")
# With a smaller loss of AUC, another threshold may restore the rates.
SAME_AUC = 0.01


def described(verdict: Verdict, row: pd.Series) -> Finding:
    keys, baseline = row[[*SHARED_KEYS, "threshold"]].dropna().to_dict(), row["baseline"]
    style = PLAIN if row["metric"] == "auc" else PERCENT
    what = describe(Estimate(row["metric"], row["n"], keys=keys)).removeprefix("the")
    what = f" balanced{what}" if row["is_balanced"] else what
    new, old = (number(row[name], style) for name in ("model_value", "baseline_value"))
    reason = f"The{what} is {new}, against {old} for “{baseline}”."
    if pd.isna(row["value"]):
        reason = f"We could not compare the{what}: {row['reason']}."
    if len(thresholds := row[["threshold", "baseline_threshold"]].dropna().unique()) == 1:
        reason += f" Both decide at the threshold {thresholds[0]:g}."
    if row["lent"] >= 0.005:
        reason += f" The shortcut had lent it {points(row['lent'])}."
    if row["accepted"] >= 0.005:
        reason += f" A loss of {points(row['accepted'])} is accepted there."
    details = keys | row[["metric", "value", "low", "high"]].to_dict()
    details |= {"limit": row["limit"] + row["allowed"], "least": -row["limit"] - row["allowed"]}
    return REGRESSION.finding(
        verdict, reason, baseline, details=details, cause=f"against {baseline}"
    )


def advice_on(worst: pd.Series, rows: pd.DataFrame, matching: float) -> str:
    old, overall = worst["baseline"], where(rows, kind="all", threshold=worst["threshold"])
    advice = f"Keep {old}, or look at the images that only {old} gets right to find what was lost."
    is_lost = (overall["high"] < 0) & (overall["metric"] == worst["metric"])
    # One rate has gone up as the other has gone down, and the ranking is as good.
    is_ranked = (where(rows, kind="all", metric="auc")["value"] > -SAME_AUC).all()
    if pd.notna(matching) and is_ranked and is_lost.any() and (overall["low"] > 0).any():
        advice = (
            f"If the threshold is to move with the model, declare both: {matching} for "
            f"{worst['model']}, where it flags as many images, and "
            f"{rows['baseline_threshold'].dropna().iloc[0]:g} for {old}."
        )
    return f"{advice} {acceptance_of(worst)}"


def acceptance_of(worst: pd.Series, room: float = 0) -> str:
    """Spells out the entry that would accept a loss. A lower rate mostly lowers the AUC too."""
    if pd.isna(worst["low"]):
        return ""
    entry = {
        "group": levels_of(worst),
        "metric": list(dict.fromkeys([worst["metric"], "auc"])),
        "loss": min(math.ceil(-20 * (worst["low"] + worst["lent"] + room)) / 20, 1),
    }
    is_one_of_many = pd.isna(worst["threshold"]) and pd.notna(worst["class_name"])
    if pd.notna(name := worst["class_name"] if is_one_of_many else worst["task"]):
        entry["of"] = name
    return f"To accept the loss on the record, add {entry} to `accept`, with your `reason`."


def on_record(loss: AcceptedLoss) -> Finding:
    group = " and ".join(f"{name} {level}" for name, level in loss.group.items())
    metrics = " and ".join(loss.metric).replace("auc", "AUC")
    what = f"{metrics} for “{loss.of}”" if loss.of else metrics
    place = f"with {group}" if group else "on all images"
    reason = f"A loss of up to {loss.loss:g} in the {what} {place} is accepted: {loss.reason}"
    return ACCEPTED.finding("pass", reason, group or None, details={"limit": loss.loss})
