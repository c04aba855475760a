"""Tries a finished model on the study's images, before any audit believes it."""

from contextlib import suppress
from dataclasses import replace
from itertools import product
from typing import get_args

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray
from torch import Tensor

from shortcut_audit.core.errors import AuditError
from shortcut_audit.data.conditions import Condition, Rows
from shortcut_audit.data.samples import balanced_examples
from shortcut_audit.models.finished.classifier import FinishedClassifier
from shortcut_audit.models.finished.framing import Framing
from shortcut_audit.models.finished.known import (
    known_rows,
    reproduced,
    require_order,
    require_varied,
)
from shortcut_audit.models.prediction import outputs_of, predict, probabilities_of
from shortcut_audit.study.dataset import Resize
from shortcut_audit.study.finished import FinishedInput, Preprocessing

TRIED_IMAGES, TRIED_IN_BATCH = 128, 8
# Of the outputs' range. Rounding stays below it, on a CPU and on a GPU.
STEADY = {"cpu": 2e-4, "gpu": 3e-3}
# A traced model may have any of them built in.
BATCHES = (None, 1, 2, 4, 8, 16, 32)
# The share of the side that the usual centre crops keep, and how near a right one comes.
CROP_SHARES, CLOSE = (0.875, 0.9, 0.95), 0.001


def verify(
    classifier: FinishedClassifier, samples: pd.DataFrame, images: NDArray[np.uint8]
) -> pd.DataFrame:
    """Settles the size of its batches. Returns the known scores beside ours."""
    model, classes = classifier.definition, classifier.description.classes
    if classifier.question and not model.known:
        raise AuditError(f"The model {model.name}: {classifier.question}")
    # Each class is tried, or a sound model could be sure of every image.
    tried = balanced_examples(samples, max(TRIED_IMAGES, 2 * len(classes)))
    condition = Condition(images, tried.index.to_numpy())
    _require_channels(classifier)
    _settle_batch(classifier, replace(condition, rows=condition.rows[:TRIED_IN_BATCH]))
    outputs = raw_outputs(classifier, condition).double()
    classifier.reader.require_as_declared(outputs.numpy())
    known = Condition(images, known_rows(model, samples))
    try:
        compared = reproduced(model, samples.iloc[known.rows], predict(classifier, known))
    except AuditError as error:
        advice = _geometry_that_fits(classifier, samples, known.rows) or classifier.question
        raise AuditError(f"{error} {advice or ''}".strip()) from None
    probabilities = probabilities_of(classifier, classifier.reader.logits(outputs))
    require_varied(model.name, probabilities)
    if not (classifier.has_tasks or classifier.reader.is_named(outputs.shape[1])):
        require_order(model.name, tried, probabilities, classes)
    return compared


def _geometry_that_fits(classifier: FinishedClassifier, samples: pd.DataFrame, rows: Rows) -> str:
    """Tries the usual ways to resize on the images with known scores."""
    model, side = classifier.definition, classifier.description.size
    if model.input.transform or not classifier.pictures:
        return ""
    pictures = replace(whole := classifier.pictures(), files=whole.files.iloc[rows])
    sides = dict.fromkeys([*(int(side / share) for share in CROP_SHARES), side + 32, side + 8])
    resizes = [*get_args(Resize), *sides, *((own, own) for own in sides)]
    for way, resize in product(("bilinear", "bicubic"), resizes):
        keys = {"size": side, "channels": classifier.description.channels, "interpolation": way}
        given = Preprocessing(input=FinishedInput.model_validate(keys | {"resize": resize}))
        images = np.concatenate(list(Framing(given, "squash", None).blocks(pictures)))
        with suppress(AuditError):
            ours = predict(classifier, Condition(images, np.arange(len(rows))))
            reproduced(model.model_copy(update={"tolerance": CLOSE}), samples.iloc[rows], ours)
            told = list(resize) if isinstance(resize, tuple) else resize
            return f"With `resize: {told}, interpolation: {way}` there, every known score is met."
    return ""


def _require_channels(classifier: FinishedClassifier) -> None:
    """One `mean` stands for a grey input, which a network for colour may take without an error."""
    model = classifier.definition
    is_assumed = not (model.input.channels or model.input.transform or model.hub or model.arch)
    if not (is_assumed and classifier.description.channels == 1 and classifier.takes_colour()):
        return
    is_colour = classifier.pictures and classifier.pictures().files["channels"].max() > 1
    try:
        classifier.outputs(
            torch.zeros(2, 1, *[classifier.description.size] * 2, device=classifier.device)
        )
    except AuditError:
        raise AuditError(f"The model {model.name} takes colour. Set `input.channels: 3`.") from None
    if is_colour and not model.known:
        raise AuditError(
            f"The images are in colour, and the model {model.name} runs on one channel and on "
            "three. Say which it takes, as `input.channels`."
        )


def _settle_batch(classifier: FinishedClassifier, few: Condition) -> None:
    """Where an image's scores depend on its batch, as after dynamic quantisation, it goes alone."""
    statistics = [own.clone() for own in classifier.network.buffers()]
    together = _in_a_batch_that_works(classifier, few)
    again = alone = raw_outputs(classifier, few)
    try:
        singles = (replace(few, rows=rows) for rows in few.rows[:, None])
        alone = torch.cat([raw_outputs(classifier, single) for single in singles])
    except AuditError:  # A last batch of one image has to be filled up.
        classifier.batch = len(few)
    share = STEADY["cpu" if classifier.device.type == "cpu" else "gpu"]
    slack = share * (together.max() - together.min()) + 1e-5
    depends = alone.shape != together.shape or bool((alone - together).abs().max() > slack)
    learns = not all(map(_same, statistics, classifier.network.buffers()))
    if learns or (again - together).abs().max() > slack or (depends and classifier.batch):
        raise AuditError(
            f"The model {classifier.definition.name} gives one image other scores in another "
            "batch, as dropout, batch statistics or a random transform do. Call model.eval() "
            "before you export it, and use the transform of its evaluation."
        )
    if depends:
        classifier.batch = 1


def _in_a_batch_that_works(classifier: FinishedClassifier, few: Condition) -> Tensor:
    errors = []
    for size in [classifier.batch] if classifier.batch else BATCHES:
        classifier.batch = size
        try:
            return raw_outputs(classifier, few)
        except AuditError as error:
            errors.append(error)
    raise errors[0]


def raw_outputs(classifier: FinishedClassifier, condition: Condition) -> Tensor:
    return outputs_of(classifier.outputs, classifier.device, classifier.shown(condition))


def _same(before: Tensor, after: Tensor) -> bool:
    """A buffer may hold NaN, or be a cache that grows."""
    return before.shape != after.shape or torch.equal(before.nan_to_num(), after.nan_to_num())
