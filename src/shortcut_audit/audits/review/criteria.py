"""The review's checks in words. Only a check that rests on an edit speaks of reliance."""

from shortcut_audit.core.checks import Check, class_in, subgroup_in
from shortcut_audit.core.estimates import Contrast, Estimate
from shortcut_audit.core.predictions import custom_name, marked_name
from shortcut_audit.core.wording import PERCENT, PLAIN, SIGNED, number, points

UNEXPLAINED = "The cause is not established: the images or the patients may differ."
MARKED, CUSTOM = marked_name(""), custom_name("")


def _score(estimate: Estimate) -> str:
    """A rate or an AUC, or its gap."""
    metric = estimate.metric.removesuffix("_gap")
    style, name = PLAIN if metric == "auc" else PERCENT, class_in(estimate)
    opening = f"{'AUC' if metric == 'auc' else metric.title()}{f' for {name}' * bool(name)} is"
    where = subgroup_in(estimate, " with ")
    if isinstance(estimate.statistic, Contrast):
        level = estimate.statistic.terms[0][1].value
        own, theirs = (number(value, style) for value in (level, level - estimate.value))
        mixed = " for the same mix of classes" * bool(abs(estimate.statistic.offset) >= 0.005)
        return f"{opening} {own}{where}, against {theirs} {_reference(estimate)}{mixed}."
    told = f"{opening} {number(estimate.value, style)}{where or ' on all test images'}."
    if metric == "auc" and estimate.interval()[1] < 0.5:
        told += " It ranks them the wrong way round: check the order of the classes and scores."
    return told


def _reference(estimate: Estimate) -> str:
    reference = estimate.keys.get("reference")
    return f"with {estimate.keys['attribute']} {reference}" if reference else "elsewhere"


def _says(estimate: Estimate) -> str:
    value = estimate.value
    often = f"{points(value)} {'more' if value > 0 else 'less'}" if abs(value) >= 0.005 else "as"
    return f"it says {class_in(estimate) or 'yes'} {often} often"


def _difference(estimate: Estimate) -> str:
    than = "than" if abs(estimate.value) >= 0.005 else "as"
    where = f"{subgroup_in(estimate, 'with ')} {than} {_reference(estimate)}"
    return f"Among images of the same class, {_says(estimate)} {where}."


def _calibration(estimate: Estimate) -> str:
    if abs(estimate.value) < 0.005:
        return f"Its probabilities mean the same at each level of {estimate.keys['attribute']}."
    words = ("lower", "higher") if estimate.metric == "calibration_gap" else ("less", "more")
    how = words[estimate.value > 0] + " overconfident" * (words[0] == "less")
    name = class_in(estimate)
    return (
        f"For the same mix of classes, its probabilities{f' of {name}' * bool(name)} are "
        f"{points(estimate.value)} {how} {subgroup_in(estimate, 'with ')} than "
        f"{_reference(estimate)}."
    )


def _any_gap(estimate: Estimate) -> str:
    if estimate.metric == "difference":
        return _difference(estimate)
    is_calibration = estimate.metric in ("calibration_gap", "overconfidence_gap")
    return _calibration(estimate) if is_calibration else _score(estimate)


def _confounding(estimate: Estimate) -> str:
    what = f"the class {name}" if (name := class_in(estimate)) else "the label"
    attribute, value = estimate.keys["attribute"], number(estimate.value)
    return f"In the test images, {attribute} is tied to {what} by a Cramér's V of {value}."


def _reliance(estimate: Estimate) -> str:
    keys = estimate.keys
    return (
        f"When the same image is redrawn as {keys['attribute']} {keys['level']} instead of "
        f"{keys['reference']}, {_says(estimate)}."
    )


def _edit(estimate: Estimate) -> str:
    test = estimate.keys["test"]
    opening = f"Under {test}, the worst of the edits,"
    if test.startswith(MARKED):
        opening = f"With the marker {test.removeprefix(MARKED)} added,"
    elif test.startswith(CUSTOM):
        opening = f"Under the edit {test.removeprefix(CUSTOM)},"
    if estimate.metric == "flipped":
        return f"{opening} {number(estimate.value, PERCENT)} of its decisions change."
    if estimate.metric == "auc_change":
        return f"{opening} its AUC changes by {number(estimate.value, SIGNED)}."
    return f"{opening} {_says(estimate)}."


def _leakage(estimate: Estimate) -> str:
    leaked = f"{round(estimate.value * estimate.n):,} of {estimate.n:,} test images"
    return f"The training data has the patient or a copy of {leaked}."


WITHHOLD = (
    "Look at its mistakes by {0} to find the cause. Until then, use it only at the levels where "
    "its rates are good enough."
)
CONFOUNDING = Check(
    "confounding",
    "Label confounded with {}",
    _confounding,
    "Collect test images of each class at each level of {0}. If {0} follows from the diagnosis, "
    "leave it out of the attributes.",
    "data",
)
LEAKAGE = Check(
    "leakage", "Leakage", _leakage, "Test it on patients whom it was not trained on.", "data"
)
TARGET = Check(
    "target",
    "Performance at {}",
    _score,
    "Do not use it at {} as it is. Choose a threshold there, and test that on other images.",
)
AUC = Check(
    "auc",
    "Discrimination",
    _score,
    "Check the preprocessing and the labels. If they are right, the model needs more work.",
)
RATES = Check(
    "rates",
    "Sensitivity and specificity",
    _score,
    "Choose another threshold on validation images, or improve the model for the class it misses.",
)
RELIANCE = Check(
    "reliance",
    "Reliance on {}",
    _reliance,
    "Retrain with {} balanced within each class, or use the model only where that is as in its "
    "training data.",
)
DIFFERENCE = Check("difference", "Decisions by {}", _difference, WITHHOLD)
SUBGROUP = Check("subgroup", "Rates by {}", _any_gap, WITHHOLD)
SUBGROUP_AUC = Check("subgroup_auc", "AUC by {}", _score, WITHHOLD)
CALIBRATION = Check("calibration", "Calibration by {}", _calibration, WITHHOLD)
MARKER = Check(
    "marker",
    "The marker {}",
    _edit,
    "Remove markers from the images, or retrain with markers on all classes alike.",
)
CUSTOM_EDIT = Check(
    "custom_edit",
    "The edit {}",
    _edit,
    "Retrain with the edit {} as an augmentation, or keep such images from the model.",
)
PERTURBATION = Check(
    "perturbation",
    "Image quality",
    _edit,
    "Retrain with stronger augmentation, or check image quality before use.",
)
