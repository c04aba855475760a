"""The estimate for a new site in words, from a row of `changes` and that class's summary."""

import pandas as pd

from shortcut_audit.audits.new_site.results import ESTIMATE, HOME
from shortcut_audit.core.wording import PERCENT, estimate, number, one, rounded_up, where

NOTHING = "The scores show no change, neither in the patients nor in the images' appearance."
APPEARANCE = "the model scores the same classes differently, as after a change of appearance"
# The keys are the states of the patients and of the appearance.
CHANGES = {
    ("unchanged", "unchanged"): NOTHING,
    ("changed", "unchanged"): "The patients have changed: a new prevalence explains the scores.",
    ("unknown", "unchanged"): "A prevalence within the given range explains the scores.",
    ("unchanged", "changed"): f"The prevalence is as at home, but {APPEARANCE}.",
    ("changed", "changed"): f"The prevalence has changed, and {APPEARANCE}.",
    ("unknown", "changed"): f"The prevalence may have changed, and {APPEARANCE}.",
    ("unknown", "unknown"): (
        "The scores have moved, and other patients explain that as well as another appearance does."
    ),
}


def answer(facts: pd.Series, summary: pd.DataFrame) -> str:
    here, home = (where(summary, method=method) for method in (ESTIMATE, HOME))
    rates = [
        f"a {rate} of {estimate(one(here, metric=rate), PERCENT)}"
        for rate in ("sensitivity", "specificity")
    ]
    before = " and ".join(
        number(one(home, metric=rate)["value"], PERCENT) for rate in ("sensitivity", "specificity")
    )
    opening = f"{facts['counted']:,} labels show" if facts["has_labels"] else "Expect"
    return f"{opening} {' and '.join(rates)}{_named(facts, 'for')}, against {before} at home."


def _named(facts: pd.Series, word: str) -> str:
    is_plain = pd.notna(facts["threshold"]) and facts["class_name"] in ("1", "True")
    return "" if is_plain else f" {word} “{facts['class_name']}”"


def basis(facts: pd.Series, summary: pd.DataFrame) -> str:
    here = where(summary, method=ESTIMATE)
    share, flagged = (one(here, metric=metric) for metric in ("prevalence", "flagged"))
    value, low, high = (f"{100 * share[end]:.2g}%" for end in ("value", "low", "high"))
    what = f"prevalence{_named(facts, 'of')}"
    prevalence = {
        "number": f"The {what} is given as {value}.",
        "range": f"The {what} is given as {low} to {high}.",
        "unknown": f"The {what} is unknown, so the ranges allow for {low} to {high}.",
    }[facts["prevalence"]]
    if facts["has_labels"]:
        prevalence = f"The labels put the {what} at {value} ({low} to {high})."
    at_home = number(one(summary, method=HOME, metric="flagged")["value"], PERCENT)
    sentences = [
        f"The model flags {number(flagged['value'], PERCENT)} of the {facts['images']:,} images, "
        f"against {at_home} at home.",
        prevalence,
    ]
    if facts["has_forecast"] and not facts["has_labels"]:
        change = estimate(one(here, metric="auc_change"), "+z.2f")
        sentences.append(f"Counterfactuals that passed their checks change the AUC by {change}.")
    return " ".join(sentences)


def what_changed(facts: pd.Series) -> str:
    return CHANGES[facts["patients"], facts["appearance"]]


def threshold_advice(summary: pd.DataFrame) -> str:
    rows = where(summary, method=ESTIMATE, metric="restoring_threshold")
    if rows.empty:
        return ""
    if pd.isna((row := rows.iloc[0])["value"]):
        return "So many scores are tied that no threshold restores the operating point."
    # Where the scores lie close together, the digits that matter come late.
    room = min(row["high"] - row["value"], row["value"] - row["low"]) / 4
    is_near = (abs(float(f"{row['value']:.{d}g}") - row["value"]) <= room for d in range(2, 17))
    digits = next((d for d, near in enumerate(is_near, start=2) if near), 17)
    return (
        f"A threshold of {estimate(row, f'.{digits}g')} in place of "
        f"{row['threshold']:.{max(digits, 3)}g} restores the operating point there, as far as the "
        "ranking has held."
    )


def label_advice(facts: pd.Series) -> str:
    needed, points = rounded_up(facts["needed"]), f"{100 * facts['width']:.2g} points"
    if facts["needed"] > facts["images"]:
        return (
            f"Label all {facts['images']:,} images. Intervals that are {points} wide need about "
            f"{needed:,} labels, so collect more images too."
        )
    if facts["has_labels"] and facts["counted"] >= facts["needed"]:
        return "For narrower intervals, lower `width` and label more of the worklist."
    return (
        f"Label the first {min(needed, facts['images']):,} images of the worklist, for intervals "
        f"that are about {points} wide."
    )
