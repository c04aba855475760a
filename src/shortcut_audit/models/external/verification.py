"""Tries a user's network on some images, before any audit relies on it."""

from contextlib import suppress
from dataclasses import replace
from itertools import product
from typing import Any, get_args

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray
from torch import Tensor

from shortcut_audit.core.errors import AuditError
from shortcut_audit.data.cohort import Cohort
from shortcut_audit.data.conditions import Condition, Rows
from shortcut_audit.data.config.dataset import Resize
from shortcut_audit.data.samples import balanced_examples
from shortcut_audit.models.classifier import Classifier
from shortcut_audit.models.devices import CPU
from shortcut_audit.models.external.classifier import ExternalClassifier
from shortcut_audit.models.external.config import ExternalInput, Preprocessing
from shortcut_audit.models.external.framing import Framing
from shortcut_audit.models.external.wrapped import WrappedClassifier
from shortcut_audit.models.prediction import predict, raw_outputs
from shortcut_audit.models.protection import Snapshot
from shortcut_audit.models.verification import KnownScoreError, known_rows, reproduced

# The tolerance is a share of the outputs' range. Rounding errors stay below it on each device.
BATCH_TOLERANCE = {"cpu": 2e-4, "gpu": 3e-3}
# A traced model may have any of these sizes built in.
BATCH_SIZES = (None, 1, 2, 4, 8, 16, 32)
# A run starts with this many images, so that a mistake shows before the long work.
VERIFICATION_IMAGES = 128
# This many images show how the scores depend on the batch.
BATCH_CHECK_IMAGES = 8
# The usual centre crops keep these shares of the side.
CROP_SHARES = (0.875, 0.9, 0.95)
# The right resize comes this near to the known scores.
MATCH_TOLERANCE = 0.001


def choose_batch_size(classifier: WrappedClassifier, few: Condition, snapshot: Snapshot) -> None:
    """Sets the classifier's batch size.

    If an image's scores depend on its batch, as after dynamic quantisation, the size is 1.
    """
    together = _outputs_at_working_batch_size(classifier, few)
    repeated = alone = raw_outputs(classifier, few)
    try:
        singles = (replace(few, rows=rows) for rows in few.rows[:, None])
        alone = torch.cat([raw_outputs(classifier, single) for single in singles])
    except AuditError:  # A last batch of one image has to be filled up.
        classifier.batch = len(few)
    tolerance = _tolerance(together, classifier.device)
    depends_on_batch = alone.shape != together.shape or (alone - together).abs().max() > tolerance
    is_unsteady = snapshot.has_changed or (repeated - together).abs().max() > tolerance
    if is_unsteady or (depends_on_batch and classifier.batch):
        raise AuditError(
            f"The model {classifier.name!r} gives one image other scores in another "
            "batch, as dropout, batch statistics or a random transform do. Call model.eval() "
            "before you save or wrap it, and use the transform of its evaluation."
        )
    if depends_on_batch:
        classifier.batch = 1


def choose_layout(classifier: WrappedClassifier, few: Condition) -> None:
    """Takes channels-last, which is faster on a CPU, if these images keep their outputs in it.

    Compiling a user's model gains nothing more, and bfloat16 would move its scores.
    """
    if classifier.device != CPU:
        return
    plain, classifier.channels_last = raw_outputs(classifier, few), True
    try:
        difference = (raw_outputs(classifier, few) - plain).abs().max()
        classifier.channels_last = bool(difference <= _tolerance(plain, CPU))
    except AuditError:  # A `view` of a feature map needs the plain layout.
        classifier.channels_last = False


def _tolerance(outputs: Tensor, device: torch.device) -> Tensor:
    share = BATCH_TOLERANCE["cpu" if device == CPU else "gpu"]
    return share * (outputs.max() - outputs.min()) + 1e-5


def _outputs_at_working_batch_size(classifier: WrappedClassifier, few: Condition) -> Tensor:
    errors = []
    for size in [classifier.batch] if classifier.batch else BATCH_SIZES:
        classifier.batch = size
        try:
            return raw_outputs(classifier, few)
        except AuditError as error:
            errors.append(error)
    # At the right size, the network may have run and given something that is refused.
    raise next((error for error in errors if not error.__cause__), errors[0])


def verify(classifier: ExternalClassifier, cohort: Cohort, images: NDArray[np.uint8]) -> Classifier:
    """Checks the model on some of the images, and sets up its batches."""
    model = classifier.definition
    if classifier.ambiguity and not model.known:
        raise AuditError(f"The model {model.name!r}: {classifier.ambiguity}")
    # Each class is tried, or a sound model could be sure of every image.
    count = max(VERIFICATION_IMAGES, 2 * len(cohort.outputs))
    examples = balanced_examples(cohort.samples, count).index
    known = known_rows(model, cohort.samples)
    _require_channels(classifier)
    few = Condition(images, examples[:BATCH_CHECK_IMAGES].to_numpy())
    choose_batch_size(classifier, few, Snapshot(classifier.network))
    choose_layout(classifier, few)
    rows = np.union1d(examples, known)
    outputs = raw_outputs(classifier, Condition(images, rows)).numpy()
    try:
        return Classifier.verify(model, classifier.adapter, outputs, rows, cohort)
    except KnownScoreError as error:
        advice = geometry_that_fits(classifier, cohort.samples, known) or classifier.ambiguity
        raise AuditError(f"{error} {advice or ''}".strip()) from None


def _require_channels(classifier: ExternalClassifier) -> None:
    """A single `mean` implies a grey input, which a colour network may accept without an error."""
    model, side = classifier.definition, classifier.description.size
    is_stated = model.input.channels or model.input.transform or model.hub or model.arch
    is_grey = model.takes_pictures and classifier.description.channels == 1
    if is_stated or not is_grey or not classifier.takes_colour():
        return
    is_colour = classifier.pictures and classifier.pictures().files["channels"].max() > 1
    try:
        classifier.outputs(torch.rand(2, 1, side, side, device=classifier.device))
    except AuditError:
        raise AuditError(
            f"The model {model.name!r} takes colour. Set `input.channels: 3`."
        ) from None
    if is_colour and not model.known:
        raise AuditError(
            f"The images are in colour, and the model {model.name!r} runs on one channel and on "
            "three. Say which it takes, as `input.channels`."
        )


def geometry_that_fits(classifier: ExternalClassifier, samples: pd.DataFrame, rows: Rows) -> str:
    """Returns a sentence of advice, or an empty string. `rows` have the known scores."""
    model, side = classifier.definition, classifier.description.size
    if classifier.transform or classifier.cases or not classifier.pictures:
        return ""
    pictures = replace(originals := classifier.pictures(), files=originals.files.iloc[rows])
    sides = dict.fromkeys([*(int(side / share) for share in CROP_SHARES), side + 32, side + 8])
    resizes = [*get_args(Resize), *sides, *((length, length) for length in sides)]
    shape: dict[str, Any] = {"size": side, "channels": classifier.description.channels}
    strict = model.model_copy(update={"tolerance": MATCH_TOLERANCE})
    for interpolation, resize in product(("bilinear", "bicubic"), resizes):
        keys = shape | {"interpolation": interpolation, "resize": resize}
        preprocessing = Preprocessing(input=ExternalInput.model_validate(keys))
        images = np.concatenate(list(Framing(preprocessing, "squash", None).blocks(pictures)))
        with suppress(AuditError):
            probabilities = predict(classifier, Condition(images, np.arange(len(rows))))
            reproduced(strict, samples.iloc[rows], probabilities)
            setting = list(resize) if isinstance(resize, tuple) else resize
            return (
                f"With `resize: {setting}, interpolation: {interpolation}` there, every known "
                "score is met."
            )
    return ""
