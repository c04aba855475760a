"""What an audit leaves open whatever its numbers are, and the way to examine it."""

from collections.abc import Iterator

import pandas as pd

from shortcut_audit.core.errors import listing
from shortcut_audit.core.findings import Unexamined
from shortcut_audit.core.wording import count
from shortcut_audit.data.samples import labelled
from shortcut_audit.data.splits import attribute_names
from shortcut_audit.study.planned import AUDITS
from shortcut_audit.study.review import Requirements
from shortcut_audit.study.schema import Study

NAMES = {
    "shortcut": "the marker benchmark",
    "stress": "the stress test",
    "explanations": "explanations",
    "oodselect": "OODSelect",
}
NO_EDITS = (
    "What in the images moves the model, such as a marker, blur or a scanner's look: a table of "
    "predictions cannot show that."
)
NO_REDRAWING = "Whether a site's look moves the model: no attribute was changed in the images."
NO_TRAINING_DATA = "Leakage was not checked: the model's training data is unknown."


def of_a_table(requirements: Requirements, has_training: bool) -> Iterator[Unexamined]:
    """For `audit_predictions`."""
    yield Unexamined(NO_EDITS, "Audit the model itself and its images, in a study.")
    if not has_training:
        yield Unexamined(NO_TRAINING_DATA, "Pass its training table as `training`.")
    yield from _always(requirements)


def of_a_study(study: Study, samples: pd.DataFrame, edits: pd.DataFrame) -> Iterator[Unexamined]:
    """`edits` has the checks of the redrawn images."""
    explained = "explanations" in study.planned_audits
    for model in study.finished:
        if model.form == "table":
            yield Unexamined(NO_EDITS, "Give the model itself, and its images.", model.name)
        elif not model.known:
            what = "Whether our preprocessing matches yours: no reference scores were given."
            yield Unexamined(what, "Give a few as `known`.", model.name)
        if model.without_gradient and model.form != "table" and explained:
            what = f"Explanations: {model.without_gradient} gives no gradient."
            yield Unexamined(what, "Give the model in another form.", model.name)
        if not model.trained_on:
            how = "Name its training table as `trained_on`."
            yield Unexamined(NO_TRAINING_DATA, how, model.name)
    if not study.trained and (unused := len(labelled(samples, "train", "val"))):
        what = f"{count(unused, 'labelled image')} outside the test split."
        yield Unexamined(what, "If the model has met none of them, set `split: test`.")
    if named := study.review.attributes is not None and _left_out(study, samples):
        yield Unexamined(f"The attributes {named}.", "Add them to review.attributes.")
    if study.runnable and not study.redrawn and not study.dataset.tasks:
        yield Unexamined(NO_REDRAWING, "Name a site or a scanner in review.redraw.")
    for name in study.redrawn:
        own = edits[edits["attribute"] == name]
        if own.empty or own["doubt"].notna().any():
            what = (
                f"Whether the look of {name} moves the model: not all of its edits could be used."
            )
            yield Unexamined(what, "Add images, or choose another review.generator.")
    if study.needs_images:
        yield from _skipped(study)
    yield from _always(study.requirements)


def _left_out(study: Study, samples: pd.DataFrame) -> str:
    names = [
        name for name in attribute_names(samples) if name not in (study.review.attributes or [])
    ]
    return listing(names, quote=False) if names else ""


def _skipped(study: Study) -> Iterator[Unexamined]:
    by_reason: dict[tuple[str, str], list[str]] = {}
    for audit in (name for name in AUDITS if name in NAMES and name not in study.planned_audits):
        told = "it was not asked for.", "Add it to `audits`."
        if study.means.lack(audit) and study.means.images:
            told = "it needs a shift between domains.", "Add one to `shifts`."
        elif obstacle := study.means.obstacle(audit):
            told = f"it {obstacle}", "Run it in a study that has what it needs."
        by_reason.setdefault(told, []).append(NAMES[audit])
    for (why, how), names in by_reason.items():
        listed = ", ".join(names)
        why = why.replace("it", "each", len(names) > 1)
        yield Unexamined(f"{listed[0].upper()}{listed[1:]}: {why}", how)


def _always(requirements: Requirements) -> Iterator[Unexamined]:
    if not (requirements.sensitivity or requirements.specificity):
        what = "Whether its sensitivity and specificity are enough for its use."
        yield Unexamined(what, "State the least of each in `requirements`.")
    yield Unexamined(
        "Anything that these images and attributes do not show. This is not external validation.",
        "Test it on labelled images from the hospital that will use it.",
    )
