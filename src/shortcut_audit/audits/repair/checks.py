"""Says whether the repair held on its test set. It decides no model's verdict."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from shortcut_audit.audits.protocol import Checks
from shortcut_audit.audits.repair.audit import RepairAudit
from shortcut_audit.audits.repair.evaluation import DEPENDENCES, growth
from shortcut_audit.audits.repair.results import CHANGE, CONTROL, Results
from shortcut_audit.audits.repair.splits import Splits
from shortcut_audit.audits.repaired import repaired_name
from shortcut_audit.core.checks import Check
from shortcut_audit.core.errors import problems_in
from shortcut_audit.core.findings import Finding, Unexamined, Verdict
from shortcut_audit.core.predictions import custom_name, marked_name
from shortcut_audit.core.results import AuditResult
from shortcut_audit.core.wording import SIGNED, estimate, one, points, where
from shortcut_audit.data.cohort import Cohort
from shortcut_audit.data.config.dataset import FACTS
from shortcut_audit.data.discovered import is_candidate
from shortcut_audit.models.config import Model

REPAIR = Check("repair", "The repair of “{}”", role="description")
METHODS = {
    "refit": "refitting the last layer on balanced images",
    "erase": "erasing the attribute's direction and refitting the last layer",
    "augment": "refitting the last layer to give edited images the same scores",
    "fine_tune": "fine-tuning on balanced images",
    "group_dro": "fine-tuning for the worst group",
}
NONE_BECAUSE = {
    "nothing suspected": "discovery suspects no factor that can be repaired, and none was named",
    "nothing to repair": "with a new threshold, the model shows no significant dependence",
    "no method": "the model shows a dependence, but none of repair.methods applies to it",
    "nothing better": "none beat the control in both its dependence and its objective",
}
# A recommended repair loses at most this much group-balanced AUC.
MOST_LOSS = 0.01
# The interval of that change has to rule out a loss of this much.
RULED_OUT_LOSS = 0.05
if TYPE_CHECKING:
    from shortcut_audit.models.torch_classifier import TorchClassifier


def evaluate(audit: RepairAudit, cohort: Cohort, results: Results) -> AuditResult:
    model, name = audit.model.name, repaired_name(audit.model.name)
    unexamined = [Unexamined(why, "Repair it then.", name) for why in results.recipe.left_out]
    finding = repair_finding(model, results, audit.study.limits.reliance)
    return AuditResult.of([finding.about(model=name)], unexamined)


def repair_finding(model: str, results: Results, limit: float) -> Finding:
    recipe, summary, name = results.recipe, results.summary, repaired_name(model)
    if recipe.outcome != "repaired":
        reason = f"No repair is recommended: {NONE_BECAUSE[recipe.outcome]}."
        return REPAIR.finding("inconclusive", f"{reason} “{name}” has the old weights.", model)
    largest = summary[summary["is_largest"]]
    before, after, change = (one(largest, model=own) for own in (CONTROL, name, CHANGE))
    area = one(summary, metric="untied_auc", model=CHANGE)
    verdict: Verdict = "inconclusive"
    if grown := _grown(summary, name, limit):
        verdict, words = "fail", f"But {grown}, so it is not recommended. Repair that too."
    elif abs(after["value"]) >= abs(before["value"]) or area["high"] < -MOST_LOSS:
        verdict, words = "fail", "That does not beat the control, so no repair is recommended."
    elif not (_size(change) > 0 and area["value"] >= -MOST_LOSS and area["low"] >= -RULED_OUT_LOSS):
        words = "These images do not show that it beats the control, so it is not recommended yet."
    elif _size(after) > limit or abs(after["value"]) > max(limit, abs(before["value"]) / 2):
        words = "The dependence is smaller, but not removed, so the repair is not recommended."
    else:
        verdict, words = "pass", f"We recommend “{name}” over “{model}”, but read its verdict too."
    reason = (
        f"After {METHODS[recipe.method]}, decisions follow {subgroup(before)} by "
        f"{points(after['value'])}, against {points(before['value'])} for the control. The "
        f"group-balanced AUC changes by {estimate(area, SIGNED)}. {words}"
    )
    details = after[["metric", "value", "low", "high", "level", "class_name", "test"]].to_dict()
    return REPAIR.finding(verdict, reason, model, details=details)


def subgroup(row: pd.Series) -> str:
    if pd.notna(test := row["test"]):
        return f"the edit {test.removeprefix(marked_name('')).removeprefix(custom_name(''))}"
    if pd.isna(row["attribute"]):
        return "all images"
    if is_candidate(row["attribute"]):
        return f"{row['attribute']} ({row['level']}s)"
    return f"{row['attribute']} {row['level']}"


def _grown(summary: pd.DataFrame, name: str, limit: float) -> str | None:
    """A new last layer can learn another shortcut, so the other attributes are watched too."""
    rows = summary[summary["metric"].isin(DEPENDENCES)]
    old, new, change = (
        where(rows, model=own).reset_index(drop=True) for own in (CONTROL, name, CHANGE)
    )
    grown = np.fmin(old["value"].combine(new["value"], growth), change.apply(_size, axis=1))
    grown = grown.where(new.apply(_size, axis=1) > 0, 0)
    if grown.max() < limit:
        return None
    now, then = (own.loc[grown.idxmax()] for own in (new, old))
    words = f"{subgroup(now)} by {points(now['value'])}, against {points(then['value'])}"
    direction = " the other way" if now["value"] * then["value"] < 0 else ""
    return f"decisions now follow {words}{direction}"


def _size(row: pd.Series) -> float:
    """Returns how far an estimate's interval lies from zero."""
    return max(row["low"], -row["high"], 0)


def problems(audit: RepairAudit, cohort: Cohort) -> list[str]:
    settings, samples, messages = audit.settings, cohort.samples, list[str]()
    splits = Splits.of(samples, audit.divides_the_test_split, isinstance(audit.model, Model))
    # Candidates and facts are not known before the run.
    names = [n for n in settings.attributes if n in samples or not (is_candidate(n) or n in FACTS)]
    with problems_in(messages):
        messages += splits.shortages(splits.levels(names), splits.folds(not settings.fine_tunes))
    return messages


def try_model(
    audit: RepairAudit, name: str, classifier: "TorchClassifier", images: NDArray[np.uint8]
) -> None:
    from shortcut_audit.audits.repair.last_layer import LastLayer
    from shortcut_audit.data.conditions import Condition

    if name == audit.model.name:
        LastLayer.of(classifier, Condition(images, np.arange(len(images))))


CHECKS = Checks(Results, evaluate, problems, try_model)
