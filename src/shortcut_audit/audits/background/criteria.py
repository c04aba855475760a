"""The finding on what lies outside the masks."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace

from shortcut_audit.audits.background.config import Swapping
from shortcut_audit.audits.background.results import VERSIONS
from shortcut_audit.core.checks import AcceptanceRange, Check, Comparison, class_in
from shortcut_audit.core.estimates import Estimate
from shortcut_audit.core.findings import EDITED, Finding
from shortcut_audit.core.wording import points

BACKGROUND = Check(
    "background",
    "What lies outside the masks",
    advice=(
        "Retrain with backgrounds that are swapped between the classes, or on images that are "
        "cropped to the masks. If the disease also shows outside the masks, draw them wider."
    ),
)
SETTING = "`images` under `background`"


def finding_of(classes: Sequence[Mapping[str, Estimate]], settings: Swapping) -> Finding | None:
    """Returns the finding of the worst of a task's classes, if any could be measured."""
    effects = [estimates["background_effect"] for estimates in classes]
    by_class = {own["background_effect"].keys["class_name"]: own for own in classes}
    check = replace(BACKGROUND, sentence=lambda own: _sentence(by_class[own.keys["class_name"]]))
    limit, edited = AcceptanceRange(most=settings.limits.background), [own.n for own in effects]
    comparisons = [Comparison(effect, limit) for effect in effects]
    if not (finding := check.evaluate(comparisons)):
        return None
    if more := finding.details.get("more_cases"):  # These are edited images, and not test images.
        total = max(edited) + more
        advice = (
            f"Set {SETTING} to at least {total:,}. That takes "
            f"{math.ceil(total / len(VERSIONS)):,} test patients of each class, with their masks."
        )
        finding = replace(finding, advice=advice).about(more_cases=None)
        if all(n + len(VERSIONS) > settings.images for n in edited):
            finding = finding.noting(f"Only {max(edited):,} were used, because of {SETTING}.")
    return check.advised(finding).about(basis=EDITED)


def _sentence(estimates: Mapping[str, Estimate]) -> str:
    effect = estimates["background_effect"]
    control, real = (points(estimates[name].value) for name in ("control_gap", "real_gap"))
    return (
        f"The model predicts {class_in(effect) or 'positive'} {_change(effect)} when what lies "
        "outside the masks comes from an image of that class, and "
        f"{_change(estimates['inside_effect'])} when the inside does. With backgrounds from their "
        f"own class, the classes stay {control} apart, against {real} unedited."
    )


def _change(estimate: Estimate) -> str:
    return f"{points(estimate.value)} {'less' if estimate.value < 0 else 'more'} often"
