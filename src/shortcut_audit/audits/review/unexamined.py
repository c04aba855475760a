"""What the review leaves open whatever its numbers are, and the way to examine it."""

from collections.abc import Iterator

import pandas as pd

from shortcut_audit.audits.review.audit import ReviewAudit
from shortcut_audit.audits.unexamined import always_open
from shortcut_audit.core.errors import listing
from shortcut_audit.core.findings import Unexamined
from shortcut_audit.core.limits import Requirements
from shortcut_audit.core.wording import count
from shortcut_audit.data.samples import labelled
from shortcut_audit.data.splits import attribute_names
from shortcut_audit.models.external.config import ExternalModel

NO_EDITS = (
    "What in the images moves the model, such as a marker, blur or a scanner's look: a table of "
    "predictions cannot show that."
)
NO_COUNTERFACTUALS = (
    "Whether a site's look moves the model: no attribute was changed in the images."
)
NO_TRAINING_DATA = "Leakage was not checked: the model's training data is unknown."


def unexamined_in_call(
    requirements: Requirements, has_training: bool, has_images: bool
) -> Iterator[Unexamined]:
    """The open questions of `audit`, which has images, and of `audit_predictions`."""
    if has_images:
        yield Unexamined(
            NO_COUNTERFACTUALS, "Run a study with a site or a scanner in review.redraw."
        )
    else:
        yield Unexamined(
            NO_EDITS, "Give the model itself and its images to `audit`, or to a study."
        )
    if not has_training:
        how = (
            "the model's training patients as `training_groups`"
            if has_images
            else "the model's training table as `training`"
        )
        yield Unexamined(NO_TRAINING_DATA, f"Pass {how}.")
    yield from always_open(requirements)


def unexamined_in_study(
    audit: ReviewAudit, samples: pd.DataFrame, checks: pd.DataFrame
) -> Iterator[Unexamined]:
    """`checks` has the validity checks of the counterfactuals."""
    study = audit.study
    for name, model in study.audited.items():
        if not isinstance(model, ExternalModel):
            continue
        if model.form == "table":
            yield Unexamined(NO_EDITS, "Give the model itself, and its images.", name)
        elif not model.known:
            what = "Whether our preprocessing matches yours: no reference scores were given."
            yield Unexamined(what, "Give a few scores as `known`.", name)
        if not model.trained_on:
            how = "Name the model's training table as `trained_on`."
            yield Unexamined(NO_TRAINING_DATA, how, name)
    if not (study.trained or study.repair) and (unused := len(labelled(samples, "train", "val"))):
        what = f"{count(unused, 'labelled image')} outside the test split."
        yield Unexamined(what, "If the model was trained on none of them, set `split: test`.")
    reviewed = audit.settings.attributes
    if reviewed is not None and (
        omitted := [n for n in attribute_names(samples) if n not in reviewed]
    ):
        what = f"The attributes {listing(omitted, quote=False)}."
        yield Unexamined(what, "Add them to review.attributes.")
    if study.runnable and not audit.counterfactual_specs and not study.dataset.tasks:
        yield Unexamined(NO_COUNTERFACTUALS, "Name a site or a scanner in review.redraw.")
    for name in audit.counterfactual_specs:
        rows = checks[checks["attribute"] == name]
        if rows.empty or rows["doubt"].notna().any():
            what = (
                f"Whether the look of {name} moves the model: not all counterfactuals were usable."
            )
            yield Unexamined(what, "Add images, or choose another review.generator.")
