"""Holds the estimate against the limits. Only labels can earn a pass."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np
import pandas as pd

from shortcut_audit.audits.alignment.problem import RATES
from shortcut_audit.audits.alignment.results import BOUNDS, ESTIMATE, REFERENCE, Results
from shortcut_audit.core.checks import AcceptanceRange, Check
from shortcut_audit.core.findings import REAL, Finding, Unexamined, worst
from shortcut_audit.core.limits import Limits
from shortcut_audit.core.results import AuditResult
from shortcut_audit.core.wording import PERCENT, PLAIN, estimate, number, one, rounded_up, where

FORECAST = Check("forecast", "What to expect at {}")
SELECTION = Check("selection", "The labelled images of {}", role="data")
SELECTIVE = (
    "The labelled images score unlike the unlabelled ones, so they are no random sample, and the "
    "rates that are measured on them may be far from the site's."
)
UNSELECT = "Label the rest too. Or blank these labels in the dataset, and label the worklist."
MORE_PATIENTS = "Give the scores of enough patients, and on the reference their labels too."
RETRAIN = "Retrain the model with images from there, or choose a threshold that meets the limits."
MOVE = "Use it there alone. To test that, shift the site's logits so that it falls on the old one."
IF_RIGHT = "That would fail the model, but not if the prevalence were wrong by half."
NEW_SITE = "the new site"
RETURN = "Return the labels as `labels`, which a study has under `new_site`."
NOTHING = "The scores show no change, neither in the patients nor in the images' appearance."
APPEARANCE = "the model scores the same classes differently, as after a change of appearance"
# The keys are the states of the patients and of the appearance.
CHANGES = {
    ("unchanged", "unchanged"): NOTHING,
    ("changed", "unchanged"): "The patients have changed: a new prevalence explains the scores.",
    ("unknown", "unchanged"): "A prevalence within the given range explains the scores.",
    ("unchanged", "changed"): f"The prevalence is as in the reference, but {APPEARANCE}.",
    ("changed", "changed"): f"The prevalence has changed, and {APPEARANCE}.",
    ("unknown", "changed"): f"The prevalence may have changed, and {APPEARANCE}.",
    ("unknown", "unknown"): (
        "The scores have moved, and other patients explain that as well as another appearance does."
    ),
}


def judged(
    results: Results, titles: Mapping[str, str], limits: Limits, how: str = RETURN
) -> AuditResult:
    """`titles` names the place of each shift. `how` says where labels go."""
    findings, unexamined = list[Finding](), list[Unexamined]()
    for _, facts in results.changes.iterrows():
        title = titles.get(facts["shift"], NEW_SITE)
        keys = facts[["model", "shift", "task", "class_name", "threshold"]].dropna().to_dict()
        found = []
        if pd.isna(facts["problem"]) and facts["is_selective"]:
            found.append(SELECTION.finding("inconclusive", SELECTIVE, title, advice=UNSELECT))
        # Where most images have a label, the review measures the rates, and that overrides.
        if facts["labelled"] < facts["images"] / 2 or not facts["images"]:
            found.append(_forecast(facts, results.about(facts).summary, title, limits, how))
            about = {"model": keys["model"], "task": keys.get("task")}
            unexamined += (replace(own, **about) for own in _unexamined(facts, title))
        findings += (finding.about(**keys) for finding in found)
    return AuditResult.of(findings, unexamined)


def _forecast(
    facts: pd.Series, summary: pd.DataFrame, title: str, limits: Limits, how: str
) -> Finding:
    if pd.notna(facts["problem"]):
        reason = f"Nothing can be estimated: {facts['problem']}."
        return FORECAST.finding("inconclusive", reason, title, advice=MORE_PATIENTS)
    rows, judged_rows, is_doubted = where(summary, method=ESTIMATE), [], False
    for metric, least in _minima(facts, limits).items():
        row, limit = one(rows, metric=metric), AcceptanceRange(least)
        details = row[["metric", "value", "low", "high"]].to_dict() | {"least": least}
        high, doubted = (np.fmax(row["high"], row.get(bound, np.nan)) for bound in BOUNDS)
        verdict = limit.verdict(row["low"], high)
        # With a wrong prevalence, the rate must at least have fallen or missed its minimum.
        if verdict == "fail" and doubted >= max(least, 0):
            verdict, is_doubted = "inconclusive", True
        judged_rows.append((verdict, limit.excess(row["value"]), details | {"limit": limit.size}))
    verdict = worst(own for own, _, _ in judged_rows)
    _, _, details = max((row for row in judged_rows if row[0] == verdict), key=lambda row: row[1])
    # More labels would only confirm a fail that labels have shown.
    is_shown = verdict == "fail" and facts["has_labels"]
    reason, advice = answer(facts, summary), "" if is_shown else f"{label_advice(facts)} {how}"
    if details["metric"] == "auc_change" and verdict == "fail":
        reason += f" On counterfactuals, the AUC falls by {-details['value']:{PLAIN}}."
        advice = f"A threshold cannot restore the ranking: retrain with images from there. {advice}"
    elif verdict == "fail":
        has_moved = any(own == "fail" and "change" in row["metric"] for own, _, row in judged_rows)
        advice = f"{(has_moved and threshold_advice(summary)) or RETRAIN} {advice}".strip()
    elif is_doubted:
        reason, advice = f"{reason} {IF_RIGHT}", f"If you are sure of it, give a range. {advice}"
    elif verdict == "pass" and not facts["has_labels"]:
        verdict, reason = "inconclusive", f"{reason} That is within the limits, but not measured."
    details["basis"] = REAL
    hint = None if verdict == "pass" else advice
    return FORECAST.finding(verdict, reason, title, details=details, advice=hint)


def _minima(facts: pd.Series, limits: Limits) -> dict[str, float]:
    minima = {f"{rate}_change": -limits.subgroup for rate in RATES}
    minima |= {rate: facts[f"least_{rate}"] for rate in RATES}
    if facts["has_forecast"] and not facts["has_labels"]:
        minima["auc_change"] = -limits.forecast
    return minima


def _unexamined(facts: pd.Series, title: str) -> Iterator[Unexamined]:
    if pd.notna(facts["problem"]):
        return
    if (given := facts["counted"] + facts["left_out"]) and not facts["has_labels"]:
        what = f"None of the {given:,} labels at {title} is used: they miss the worklist's top."
        yield Unexamined(what, f"Label each of its first {2 * facts['fewest']} images.")
    elif facts["left_out"]:
        what = f"{facts['left_out']:,} labels at {title}, which do not follow the worklist."
        yield Unexamined(what, "Label the worklist from its top, without skipping images.")
    if facts["has_labels"]:
        yield Unexamined(
            f"The subgroups at {title}: only its overall rates are measured here.",
            "Audit the model on a labelled random sample of its images.",
        )
    elif facts["prevalence"] == "unknown":
        what = f"The prevalence at {title} is unknown, so the estimate's range is wide."
        yield Unexamined(what, "Give a number or a range as `prevalence`.")


def answer(facts: pd.Series, summary: pd.DataFrame) -> str:
    """Says what the scores settle, and then what rates to expect, from one class's results."""
    here, there = (where(summary, method=method) for method in (ESTIMATE, REFERENCE))
    rates = [f"a {rate} of {estimate(one(here, metric=rate), PERCENT)}" for rate in RATES]
    before = " and ".join(number(one(there, metric=rate)["value"], PERCENT) for rate in RATES)
    now, then = (number(one(own, metric="flagged")["value"], PERCENT) for own in (here, there))
    opening = f"At a prevalence of {assumed_prevalence(here)}, expect"
    if facts["has_labels"]:
        opening = f"{facts['counted']:,} labels show"
    expected = " and ".join(rates) + class_phrase(facts, "for")
    return (
        f"The model flags {now} of the images, against {then} on the reference. "
        f"{what_changed(facts)} {opening} {expected}, against {before}."
    )


def what_changed(facts: pd.Series) -> str:
    return CHANGES[facts["patients"], facts["appearance"]]


def assumed_prevalence(rows: pd.DataFrame) -> str:
    ends = one(rows, metric="prevalence")[["low", "high"]]
    return " to ".join(dict.fromkeys(f"{100 * end:.2g}%" for end in ends))


def class_phrase(facts: pd.Series, word: str) -> str:
    is_plain = pd.notna(facts["threshold"]) and facts["class_name"] in ("1", "True")
    return "" if is_plain else f" {word} “{facts['class_name']}”"


def threshold_advice(summary: pd.DataFrame) -> str:
    rows = where(summary, method=ESTIMATE, metric="restoring_threshold")
    if rows.empty:
        return ""
    if pd.isna((row := rows.iloc[0])["value"]):
        return "With so many tied scores, no threshold restores the rates. Round less, or retrain."
    # Where the scores lie close together, the digits that matter come late.
    room = min(row["high"] - row["value"], row["value"] - row["low"]) / 4
    is_near = (abs(float(f"{row['value']:.{d}g}") - row["value"]) <= room for d in range(2, 17))
    digits = next((d for d, near in enumerate(is_near, start=2) if near), 17)
    return (
        f"A threshold of {estimate(row, f'.{digits}g')} in place of "
        f"{row['threshold']:.{max(digits, 3)}g} restores the operating point there, as far as the "
        f"ranking has held. {MOVE}"
    )


def label_advice(facts: pd.Series) -> str:
    needed, points = rounded_up(facts["needed"]), f"{100 * facts['width']:.2g} points"
    if facts["needed"] >= facts["images"]:
        return (
            f"Label all {facts['images']:,} images. Intervals that are {points} wide may need "
            "more, so collect more images too."
        )
    if facts["has_labels"] and facts["counted"] >= facts["needed"]:
        return "For narrower intervals, lower `width` and label more of the worklist."
    return (
        f"Label the first {min(needed, facts['images']):,} images of the worklist, for intervals "
        f"that are about {points} wide."
    )
