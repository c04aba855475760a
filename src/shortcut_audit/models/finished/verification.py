"""Tries a finished model on the study's images, before any audit believes it."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from shortcut_audit.core.errors import AuditError
from shortcut_audit.data.conditions import Condition
from shortcut_audit.data.samples import examples_of
from shortcut_audit.models.finished.classifier import FinishedClassifier
from shortcut_audit.models.finished.known import known_rows, reproduced, require_varied
from shortcut_audit.models.prediction import outputs_of, predict, probabilities_of

TRIED_IMAGES = 128
# Of the outputs' range. Rounding on a GPU stays below it.
STEADY = 0.003


def verify(
    classifier: FinishedClassifier, samples: pd.DataFrame, images: NDArray[np.uint8]
) -> pd.DataFrame:
    """Returns the known scores beside ours."""
    # Each class is tried, or a sound model could be sure of every image.
    each = max(2, TRIED_IMAGES // samples["label"].nunique())
    rows = examples_of(samples, len(samples)).groupby("label").head(each).index.to_numpy()
    outputs = outputs_of(classifier.outputs, classifier.device, Condition(images, rows))
    classifier.reader.require_as_declared(outputs.double().numpy())
    model = classifier.definition
    alone = outputs_of(classifier.outputs, classifier.device, Condition(images, rows[:1]))
    if (alone - outputs[:1]).abs().max() > STEADY * (outputs.max() - outputs.min()) + 1e-4:
        raise AuditError(
            f"The model {model.name} gives one image other scores in another batch, as dropout or "
            "batch statistics do. Call model.eval() before you export it."
        )
    known = Condition(images, known_rows(model, samples))
    compared = reproduced(model, samples.iloc[known.rows], predict(classifier, known))
    logits = classifier.reader.logits(outputs.double())
    require_varied(model.name, probabilities_of(classifier, logits))
    return compared
