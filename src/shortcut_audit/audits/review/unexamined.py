"""What the review leaves open whatever its numbers are, and the way to examine it."""

from collections.abc import Iterator

import pandas as pd

from shortcut_audit.audits.review.audit import ReviewAudit
from shortcut_audit.audits.unexamined import always_open
from shortcut_audit.core.errors import listing
from shortcut_audit.core.findings import Unexamined
from shortcut_audit.core.requirements import Requirements
from shortcut_audit.core.wording import count
from shortcut_audit.data.samples import labelled
from shortcut_audit.data.splits import attribute_names

NO_EDITS = (
    "What in the images moves the model, such as a marker, blur or a scanner's look: a table of "
    "predictions cannot show that."
)
NO_REDRAWING = "Whether a site's look moves the model: no attribute was changed in the images."
NO_TRAINING_DATA = "Leakage was not checked: the model's training data is unknown."


def of_a_call(
    requirements: Requirements, has_training: bool, has_images: bool
) -> Iterator[Unexamined]:
    """For `audit`, which has images, and for `audit_predictions`."""
    if has_images:
        yield Unexamined(NO_REDRAWING, "Run a study with a site or a scanner in review.redraw.")
    else:
        yield Unexamined(
            NO_EDITS, "Give the model itself and its images to `audit`, or to a study."
        )
    if not has_training:
        how = (
            "its training patients as `training_groups`"
            if has_images
            else "its training table as `training`"
        )
        yield Unexamined(NO_TRAINING_DATA, f"Pass {how}.")
    yield from always_open(requirements)


def of_a_study(
    audit: ReviewAudit, samples: pd.DataFrame, edits: pd.DataFrame
) -> Iterator[Unexamined]:
    """`edits` has the checks of the redrawn images."""
    study = audit.study
    for model in study.external:
        if model.form == "table":
            yield Unexamined(NO_EDITS, "Give the model itself, and its images.", model.name)
        elif not model.known:
            what = "Whether our preprocessing matches yours: no reference scores were given."
            yield Unexamined(what, "Give a few as `known`.", model.name)
        if not model.trained_on:
            how = "Name its training table as `trained_on`."
            yield Unexamined(NO_TRAINING_DATA, how, model.name)
    if not study.trained and (unused := len(labelled(samples, "train", "val"))):
        what = f"{count(unused, 'labelled image')} outside the test split."
        yield Unexamined(what, "If the model has met none of them, set `split: test`.")
    reviewed = audit.settings.attributes
    if reviewed is not None and (
        left := [n for n in attribute_names(samples) if n not in reviewed]
    ):
        what = f"The attributes {listing(left, quote=False)}."
        yield Unexamined(what, "Add them to review.attributes.")
    if study.runnable and not audit.redrawn and not study.dataset.tasks:
        yield Unexamined(NO_REDRAWING, "Name a site or a scanner in review.redraw.")
    for name in audit.redrawn:
        own = edits[edits["attribute"] == name]
        if own.empty or own["doubt"].notna().any():
            what = (
                f"Whether the look of {name} moves the model: not all of its edits could be used."
            )
            yield Unexamined(what, "Add images, or choose another review.generator.")
