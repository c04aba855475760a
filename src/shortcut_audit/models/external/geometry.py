"""Advice for a model that misses its known scores: the usual resize that would meet them."""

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
from shortcut_audit.models.external.known import reproduced
from shortcut_audit.models.prediction import predict

# The share of the side that the usual centre crops keep, and how near a right one comes.
CROP_SHARES, CLOSE = (0.875, 0.9, 0.95), 0.001


def geometry_that_fits(classifier: ExternalClassifier, samples: pd.DataFrame, rows: Rows) -> str:
    """A sentence, or none. `rows` are the samples with known scores."""
    model, side = classifier.definition, classifier.description.size
    if model.input.transform or not classifier.pictures:
        return ""
    pictures = replace(whole := classifier.pictures(), files=whole.files.iloc[rows])
    sides = dict.fromkeys([*(int(side / share) for share in CROP_SHARES), side + 32, side + 8])
    resizes = [*get_args(Resize), *sides, *((own, own) for own in sides)]
    for way, resize in product(("bilinear", "bicubic"), resizes):
        keys = {"size": side, "channels": classifier.description.channels, "interpolation": way}
        given = Preprocessing(input=ExternalInput.model_validate(keys | {"resize": resize}))
        images = np.concatenate(list(Framing(given, "squash", None).blocks(pictures)))
        with suppress(AuditError):
            ours = predict(classifier, Condition(images, np.arange(len(rows))))
            reproduced(model.model_copy(update={"tolerance": CLOSE}), samples.iloc[rows], ours)
            told = list(resize) if isinstance(resize, tuple) else resize
            return f"With `resize: {told}, interpolation: {way}` there, every known score is met."
    return ""
