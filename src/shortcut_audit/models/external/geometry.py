"""Advises on a model that misses its known scores, by finding a usual resize that meets them."""

from contextlib import suppress
from dataclasses import replace
from itertools import product
from typing import get_args

import numpy as np
import pandas as pd

from shortcut_audit.core.errors import AuditError
from shortcut_audit.data.conditions import Condition, Rows
from shortcut_audit.data.config.dataset import Resize
from shortcut_audit.models.external.classifier import ExternalClassifier
from shortcut_audit.models.external.config import ExternalInput, Preprocessing
from shortcut_audit.models.external.framing import Framing
from shortcut_audit.models.prediction import predict
from shortcut_audit.models.verification import reproduced

# The usual centre crops keep these shares of the side.
CROP_SHARES = (0.875, 0.9, 0.95)
# The right resize comes this near to the known scores.
MATCH_TOLERANCE = 0.001


def geometry_that_fits(classifier: ExternalClassifier, samples: pd.DataFrame, rows: Rows) -> str:
    """Returns a sentence of advice, or an empty string. `rows` have the known scores."""
    model, side = classifier.definition, classifier.description.size
    if classifier.transform or not classifier.pictures:
        return ""
    pictures = replace(originals := classifier.pictures(), files=originals.files.iloc[rows])
    sides = dict.fromkeys([*(int(side / share) for share in CROP_SHARES), side + 32, side + 8])
    resizes = [*get_args(Resize), *sides, *((length, length) for length in sides)]
    for interpolation, resize in product(("bilinear", "bicubic"), resizes):
        keys = {
            "size": side,
            "channels": classifier.description.channels,
            "interpolation": interpolation,
        }
        preprocessing = Preprocessing(input=ExternalInput.model_validate(keys | {"resize": resize}))
        images = np.concatenate(list(Framing(preprocessing, "squash", None).blocks(pictures)))
        with suppress(AuditError):
            probabilities = predict(classifier, Condition(images, np.arange(len(rows))))
            reproduced(
                model.model_copy(update={"tolerance": MATCH_TOLERANCE}),
                samples.iloc[rows],
                probabilities,
            )
            setting = list(resize) if isinstance(resize, tuple) else resize
            return (
                f"With `resize: {setting}, interpolation: {interpolation}` there, every known "
                "score is met."
            )
    return ""
