"""Tries an external model on the study's images, before any audit relies on it."""

from dataclasses import replace

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray

from shortcut_audit.core.errors import AuditError
from shortcut_audit.data.conditions import Condition
from shortcut_audit.data.samples import balanced_examples
from shortcut_audit.models.external.batches import choose_batch_size, choose_layout
from shortcut_audit.models.external.classifier import ExternalClassifier
from shortcut_audit.models.external.geometry import geometry_that_fits
from shortcut_audit.models.external.known import (
    known_rows,
    reproduced,
    require_order,
    require_varied,
)
from shortcut_audit.models.prediction import predict, probabilities_of, raw_outputs

VERIFICATION_IMAGES, BATCH_CHECK_IMAGES = 128, 8


def verify(
    classifier: ExternalClassifier, samples: pd.DataFrame, images: NDArray[np.uint8]
) -> pd.DataFrame:
    """Checks the model and sets up its batches. Returns the differences from the known scores."""
    model, classes = classifier.definition, classifier.description.classes
    if classifier.ambiguity and not model.known:
        raise AuditError(f"The model {model.name}: {classifier.ambiguity}")
    # Each class is tried, or a sound model could be sure of every image.
    examples = balanced_examples(samples, max(VERIFICATION_IMAGES, 2 * len(classes)))
    condition = Condition(images, examples.index.to_numpy())
    _require_channels(classifier)
    few = replace(condition, rows=condition.rows[:BATCH_CHECK_IMAGES])
    choose_batch_size(classifier, few)
    choose_layout(classifier, few)
    outputs = raw_outputs(classifier, condition).double()
    classifier.adapter.require_as_declared(outputs.numpy())
    known = Condition(images, known_rows(model, samples))
    try:
        differences = reproduced(model, samples.iloc[known.rows], predict(classifier, known))
    except AuditError as error:
        advice = geometry_that_fits(classifier, samples, known.rows) or classifier.ambiguity
        raise AuditError(f"{error} {advice or ''}".strip()) from None
    probabilities = probabilities_of(classifier, outputs)
    require_varied(model.name, probabilities)
    if not (classifier.has_tasks or classifier.adapter.is_named(outputs.shape[1])):
        require_order(model.name, examples, probabilities, classes)
    return differences


def _require_channels(classifier: ExternalClassifier) -> None:
    """A single `mean` implies a grey input, which a colour network may accept without an error."""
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
