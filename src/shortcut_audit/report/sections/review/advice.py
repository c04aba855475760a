"""What the study did not test, and what its findings call for."""

import pandas as pd

from shortcut_audit.audits.review.scores import REAL
from shortcut_audit.core.errors import listing
from shortcut_audit.report.context import Context
from shortcut_audit.study.finished import FORM_NAMES
from shortcut_audit.study.planned import AUDITS

NAMES = {
    "review": "The review of subgroups and reliance",
    "shortcut": "The marker benchmark",
    "stress": "The stress test",
    "explanations": "The search for explanations",
    "oodselect": "OODSelect",
}
CURES = {
    "auc": "Check the preprocessing and the labels. If they are right, the model needs more work.",
    "reliance": "Retrain with {} balanced within each class, or use the model only where that is "
    "as in its training data.",
    "forecast": "Collect labelled images at the target of {}, and test the model there before use.",
    "subgroup": "Collect training images of the subgroups that fail, or exclude them from its use.",
    "marker": "Remove markers from the images, or retrain with markers on all classes alike.",
    "perturbation": "Retrain with stronger augmentation, or check image quality before use.",
}


def untested(context: Context, findings: pd.DataFrame) -> list[str]:
    study, gaps = context.study, list[str]()
    by_reason: dict[str, list[str]] = {}
    for audit in (own for own in AUDITS if own in NAMES and own not in study.planned_audits):
        why = "needs a shift between domains." if study.means.lack(audit) else None
        why = why or study.means.obstacle(audit) or "was not asked for."
        by_reason.setdefault(why, []).append(NAMES[audit])
    for why, names in by_reason.items():
        gaps.append(f"{'; '.join(names)}: {'each ' if len(names) > 1 else 'it '}{why}")
    for model in study.finished:
        if model.form == "table":
            gaps.append(f"Edits of images, for {model.name}: it is {FORM_NAMES['table']}.")
        elif model.form == "onnx" and "explanations" in study.planned_audits:
            gaps.append(f"Explanations of {model.name}: an ONNX model gives no gradient.")
        if not model.known and model.form != "table":
            gaps.append(f"Whether {model.name} runs here as at home: it has no known scores.")
    if "reliance" not in set(findings["check"]):
        gaps.append("Sites, scanners and patient groups: no attribute was reviewed.")
    gaps.append("Anything that these images do not show. This is not external validation.")
    return gaps


def next_steps(context: Context, findings: pd.DataFrame) -> list[str]:
    failed, steps = findings[findings["verdict"] == "fail"], list[str]()
    for check, own in failed.groupby("check", sort=False):
        steps.append(CURES[check].format(listing(own["subject"].unique(), 3, quote=False)))
    suspects = findings[(findings["basis"] == REAL) & (findings["verdict"] != "pass")]
    names = [name for name in suspects["subject"].unique() if name not in context.study.redrawn]
    if names and context.study.runnable:
        steps.append(
            f"If {listing(names, 3, quote=False)} changes the tone or texture of the images, as a "
            "site or a scanner does, name it in review.redraw, to rule out case mix."
        )
    if len(settled := findings["more_cases"].dropna()):
        steps.append(
            f"Settle the inconclusive checks: the nearest needs about {settled.min():,} more "
            "images."
        )
    return steps or ["Validate it on labelled images from the hospital that will use it."]
