"""The finding on what lies outside the masks."""

from collections.abc import Mapping, Sequence

from shortcut_audit.core.checks import AcceptanceRange, Check, Comparison, class_in
from shortcut_audit.core.estimates import Estimate
from shortcut_audit.core.findings import EDITED, Finding
from shortcut_audit.core.wording import points


def _change(estimate: Estimate) -> str:
    return f"{points(estimate.value)} {'less' if estimate.value < 0 else 'more'} often"


def _sentence(effect: Estimate) -> str:
    name = class_in(effect) or "positive"
    return (
        f"The model predicts {name} {_change(effect)} when what lies outside the masks comes from "
        f"a {name} image."
    )


BACKGROUND = Check(
    "background",
    "What lies outside the masks",
    _sentence,
    "Retrain with backgrounds that are swapped between the classes, or on images that are cropped "
    "to the masks. If the disease also shows outside the masks, draw them wider.",
)


def finding_of(classes: Sequence[Mapping[str, Estimate]], limit: float) -> Finding | None:
    """Returns the finding of the worst of a task's classes, if any could be measured."""
    effects = [estimates["background_effect"] for estimates in classes]
    comparisons = [Comparison(effect, AcceptanceRange(most=limit)) for effect in effects]
    if not (finding := BACKGROUND.evaluate(comparisons)):
        return None
    own = classes[[own.keys["class_name"] for own in effects].index(finding.details["class_name"])]
    return finding.about(basis=EDITED).noting(
        f"When the inside does, it predicts that {_change(own['inside_effect'])}. With backgrounds "
        f"from their own class, the classes stay {points(own['control_gap'].value)} apart, against "
        f"{points(own['real_gap'].value)} unedited."
    )
