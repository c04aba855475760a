"""Decides whether a repair is recommended, and says what it gained and what it cost."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd

from shortcut_audit.audits.gate.findings import CHANCE, regressions
from shortcut_audit.audits.gate.results import Differences
from shortcut_audit.audits.repair.evaluation import DEPENDENCES, growth
from shortcut_audit.audits.repair.results import CHANGE, CONTROL, LOOK, AppliedRepair, Results
from shortcut_audit.audits.repair.selection import EXCHANGE_RATE
from shortcut_audit.audits.repaired import BACKGROUND, repaired_name
from shortcut_audit.core.checks import Check
from shortcut_audit.core.errors import listing
from shortcut_audit.core.findings import Finding, Verdict
from shortcut_audit.core.limits import Limits
from shortcut_audit.core.predictions import custom_name, marked_name
from shortcut_audit.core.wording import PERCENT, SIGNED, estimate, number, one, points, where
from shortcut_audit.data.discovered import is_candidate
from shortcut_audit.edits.config import perturbation_in

REPAIR = Check("repair", "The repair of “{}”", role="description")
METHODS = {
    "refit": "refitting the last layer on balanced images",
    "erase": "erasing the attribute's direction and refitting the last layer",
    "augment": "refitting the last layer to give edited images the same scores",
    "fine_tune": "fine-tuning on balanced images",
    "group_dro": "fine-tuning for the worst group",
}
NONE_BECAUSE = {
    "nothing suspected": "the audit has found nothing that a repair can remove",
    "nothing to repair": "the model shows no significant dependence on {}",
    "no method": "the model shows a dependence, but none of the `methods` applies to it",
    "nothing better": "no trial beat the old model in both its dependence and its objective",
    "too few": "there are too few labelled images",
}
# A recommended repair loses at most this much group-balanced AUC.
MOST_LOSS = 0.01
# The interval of that change has to rule out a loss of this much.
RULED_OUT_LOSS = 0.05
# A model whose group-balanced AUC is surely below this had nothing but its shortcut.
LEAST_AUC = 0.55
# The finding names this many levels that give up what they were lent. The report's table has all.
MOST_NAMED = 2


def verdict_on(recipe: AppliedRepair, results: Results, limits: Limits) -> tuple[Verdict, str]:
    """A pass is a recommendation. Any other verdict comes with its reason."""
    if recipe.method == CONTROL:
        return "inconclusive", NONE_BECAUSE[recipe.outcome].format(listing(recipe.causes))
    before, after, change = _versions(results.summary[results.summary["is_largest"]])
    area = one(results.summary, metric="untied_auc", model=CHANGE)
    if grown := _grown(results.summary, limits.reliance):
        return "fail", f"{grown}, which has to be removed too"
    if abs(after["value"]).item() >= abs(before["value"]).item() or area["high"] < -MOST_LOSS:
        return "fail", "the trial does not beat the old model on the test images"
    if _area_after(results)["high"] < LEAST_AUC:
        return "fail", "without the shortcut, it ranks hardly better than chance"
    # Few images leave the AUC in doubt, which must not keep a large dependence in place.
    worth = EXCHANGE_RATE * (before["value"].abs() - after["value"].abs()).item()
    if any(map(is_candidate, recipe.attributes)):  # It may be a sign of the disease.
        worth = 0
    # A level's rates are meant to move, so only a worse ranking in some group rules a trial out.
    areas = where(results.comparison, metric="auc")
    gate = gate_finding(areas.assign(value=areas["value"] + worth), limits)
    if gate and gate.verdict == "fail" and not _may_be_rewarded(recipe):
        return "fail", f"the trial loses more than its repair is worth. {gate.reason[:-1]}"
    has_kept_auc = area["value"] + worth >= -MOST_LOSS and area["low"] + worth >= -RULED_OUT_LOSS
    if not (_size(change).item() > 0 and has_kept_auc):
        return "inconclusive", "these images do not show that the trial beats the old model"
    return "pass", ""


def repair_finding(model: str, recipe: AppliedRepair, results: Results, limits: Limits) -> Finding:
    verdict, why = verdict_on(recipe, results, limits)
    unchanged = f"No repair is recommended, and “{model}” is unchanged: {why}."
    if recipe.method == CONTROL:
        return REPAIR.finding(verdict, " ".join([unchanged, *recipe.left_out]), model)
    largest = _versions(results.summary[results.summary["is_largest"]])
    before, after, _ = (rows.iloc[0] for rows in largest)
    area = one(results.summary, metric="untied_auc", model=CHANGE)
    opening = "With them" if len(results.thresholds) else "In the best trial"
    if recipe.new_weights:
        opening = f"After {METHODS[recipe.method]}"
    sentences = [
        _recommendation(model, recipe, results) if verdict == "pass" else unchanged,
        f"{opening}, decisions follow {subgroup(before)} by {points(after['value'])}, against "
        f"{points(before['value'])} before. The group-balanced AUC changes by "
        f"{estimate(area, SIGNED)}.",
    ]
    if verdict == "pass":
        if _size(largest[1]).item() > limits.reliance:
            sentences.append("So the dependence is smaller, but not removed.")
        if _area_after(results)["low"] <= CHANCE:
            sentences.append("Without the shortcut, it is not shown to rank better than chance.")
        sentences += _costs(recipe, results, limits)
    details = after[["metric", "value", "low", "high", "level", "class_name", "test"]].to_dict()
    finding = REPAIR.finding(verdict, " ".join(sentences), model, details=details)
    advice = _gate_call(recipe) if verdict == "pass" and recipe.new_weights else None
    return replace(finding, advice=advice).about(threshold=recipe.threshold)


def gate_finding(comparison: pd.DataFrame, limits: Limits) -> Finding | None:
    """One task's comparison with the old model. Like the repair's finding, it only describes."""
    finding = next(regressions(Differences(comparison), limits), None)
    return finding and replace(finding, role="description", advice=None)


def subgroup(row: pd.Series) -> str:
    if pd.notna(test := row["test"]):
        name = test.removeprefix(marked_name("")).removeprefix(custom_name(""))
        return f"the {test}" if test.startswith(BACKGROUND) else f"the edit {name}"
    if pd.isna(row["attribute"]):
        return "all images"
    if is_candidate(row["attribute"]):
        return f"{row['attribute']} ({row['level']}s)"
    return f"{row['attribute']} {row['level']}"


def _recommendation(model: str, recipe: AppliedRepair, results: Results) -> str:
    if len(table := results.thresholds):
        own = [f"{row.threshold} for {row.level}" for row in table.itertuples()]
        return (
            f"We recommend a threshold for each level of {table['attribute'].iloc[0]}: "
            f"{listing(own, 8, quote=False)}. The scores of “{model}” are unchanged, and still "
            "follow the shortcut."
        )
    threshold = "" if recipe.threshold is None else f", with the threshold {recipe.threshold}"
    return f"We recommend “{repaired_name(model)}” over “{model}”{threshold}. Read its verdict too."


def _costs(recipe: AppliedRepair, results: Results, limits: Limits) -> Iterator[str]:
    levels = where(Differences(results.comparison).gated, kind="level")
    given_up = levels.query("lent >= 0.005 and high < 0").nsmallest(MOST_NAMED, "value")
    for _, row in given_up.iterrows():
        old, new = (number(row[name], PERCENT) for name in ("baseline_value", "model_value"))
        name = "" if pd.notna(row["threshold"]) else f" for “{row['class_name']}”"
        yield (
            f"With {subgroup(row)}, the {row['metric']}{name} falls from {old} to {new}: the "
            f"shortcut had lent it {points(row['lent'])}."
        )
    if (gate := gate_finding(results.comparison, limits)) and gate.verdict == "fail":
        why = ", whose images may reward the shortcut" if _may_be_rewarded(recipe) else ""
        yield f"It fails the comparison with the old model{why}. {gate.reason}"


def _gate_call(recipe: AppliedRepair) -> str:
    arguments = ["frame", "label", "new", "old", "attributes", "group"]
    if recipe.threshold is not None:
        arguments += [f"threshold={recipe.threshold}", f"old_threshold={recipe.old_threshold}"]
    recorded = [own for own in recipe.attributes if not (is_candidate(own) or own.startswith(LOOK))]
    if recorded:
        arguments.append(f"balance={recorded}")
    return f"Compare both on further images: `compare_predictions({', '.join(arguments)})`."


def _may_be_rewarded(recipe: AppliedRepair) -> bool:
    """Real images may hold a marker or a telling background, which no column can balance."""
    return any(not (perturbation_in(edit) or edit in recipe.attributes) for edit in recipe.edits)


def _grown(summary: pd.DataFrame, limit: float) -> str | None:
    """A new last layer can learn another shortcut, so the other attributes are watched too."""
    old, new, change = _versions(summary[summary["metric"].isin(DEPENDENCES)])
    grown = np.fmin(old["value"].combine(new["value"], growth), _size(change))
    grown = grown.where(_size(new) > 0, 0)
    if grown.max() < limit:
        return None
    now, then = (own.loc[grown.idxmax()] for own in (new, old))
    words = f"{subgroup(now)} by {points(now['value'])}, against {points(then['value'])}"
    direction = " the other way" if now["value"] * then["value"] < 0 else ""
    return f"decisions now follow {words}{direction}"


def _area_after(results: Results) -> pd.Series:
    return _versions(where(results.summary, metric="untied_auc"))[1].iloc[0]


def _versions(rows: pd.DataFrame) -> list[pd.DataFrame]:
    """Returns the rows of the control, of the trial and of their change, in one order."""
    models = rows["model"]
    masks = models == CONTROL, ~models.isin([CONTROL, CHANGE]), models == CHANGE
    return [rows[mask].reset_index(drop=True) for mask in masks]


def _size(rows: pd.DataFrame) -> pd.Series:
    """Returns how far each estimate's interval lies from zero."""
    return np.fmax(rows["low"], -rows["high"]).clip(lower=0)
