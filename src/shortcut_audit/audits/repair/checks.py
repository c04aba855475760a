"""Says whether the repair held on the groups that judged it. It decides no model's verdict."""

import pandas as pd

from shortcut_audit.audits.repair.audit import RepairAudit
from shortcut_audit.audits.repair.results import CHANGE, CONTROL, Results
from shortcut_audit.audits.repaired import repaired_name
from shortcut_audit.core.checks import Check
from shortcut_audit.core.findings import Finding, Unexamined, Verdict
from shortcut_audit.core.results import AuditResult
from shortcut_audit.core.wording import SIGNED, estimate, number, one, points, where

REPAIR = Check("repair", "The repair of {}", role="description")
METHODS = {
    "refit": "refitting the last layer on balanced images",
    "erase": "erasing the attribute's direction and refitting the last layer",
    "augment": "refitting the last layer to give edited images the same scores",
    "fine_tune": "fine-tuning on balanced images",
    "group_dro": "fine-tuning for the worst group",
}
NONE_BECAUSE = {
    "nothing suspected": "discovery suspects no factor that can be repaired, and none was named",
    "nothing to repair": "with its threshold chosen again, the model shows no clear dependence",
    "nothing better": "none beat the old model with its threshold chosen again",
}
# A repair may lose this much AUC on untied images, and still be recommended.
MOST_LOSS = 0.01


def evaluate(audit: RepairAudit, samples: pd.DataFrame, results: Results) -> AuditResult:
    model, name = audit.model.name, repaired_name(audit.model.name)
    questions = [Unexamined(why, "Repair it then.", name) for why in results.recipe.left_out]
    return AuditResult.of([repair_finding(model, results).about(model=name)], questions)


def repair_finding(model: str, results: Results) -> Finding:
    recipe, name = results.recipe, repaired_name(model)
    if recipe.outcome != "repaired":
        reason = f"No repair is recommended: {NONE_BECAUSE[recipe.outcome]}."
        return REPAIR.finding("inconclusive", f"{reason} {name} has the old weights.", model)
    largest, summary = results.summary[results.summary["is_largest"]], results.summary
    before, after, change = (one(largest, model=own) for own in (CONTROL, name, CHANGE))
    what = (
        before["test"] if pd.notna(before["test"]) else f"{before['attribute']} {before['level']}"
    )
    area = one(where(summary, metric="untied_auc"), model=CHANGE)
    reason = (
        f"After {METHODS[recipe.method]}, decisions follow {what} by {points(after['value'])}, "
        f"against {number(100 * abs(before['value']), '.0f')} for the control. On untied images, "
        f"the AUC changes by {estimate(area, SIGNED)}."
    )
    is_smaller = abs(after["value"]) < abs(before["value"])
    verdict: Verdict = "inconclusive"
    if not is_smaller or area["high"] < -MOST_LOSS:
        verdict, words = "fail", "That does not beat the control, so no repair is recommended."
    elif change["low"] * change["high"] > 0 and area["value"] >= -MOST_LOSS:
        verdict, words = "pass", f"We recommend {name} over {model}, but read its own verdict too."
    else:
        words = "These images do not show that it beats the control, so it is not recommended yet."
    details = after[["metric", "value", "low", "high", "level", "class_name", "test"]].to_dict()
    return REPAIR.finding(verdict, f"{reason} {words}", model, details=details)
