"""Tries a finished model on the study's images, before any audit believes it."""

from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from shortcut_audit.core.errors import AuditError, listing
from shortcut_audit.data.conditions import Condition
from shortcut_audit.data.matching import positions_of
from shortcut_audit.data.samples import examples_of
from shortcut_audit.models.finished.classifier import FinishedClassifier
from shortcut_audit.models.prediction import outputs_of, predict
from shortcut_audit.study.finished import Definition

TRIED_IMAGES = 128
# Beyond this, a probability is as good as 0 or 1.
CERTAIN = 1e-4
# In log odds: around 0.5, this is from 0.49 to 0.51.
LEAST_SPREAD = 0.08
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
    classifier.reader.require_as_declared(outputs)
    model = classifier.definition
    alone = outputs_of(classifier.outputs, classifier.device, Condition(images, rows[:1]))
    if (alone - outputs[:1]).abs().max() > STEADY * (outputs.max() - outputs.min()) + 1e-4:
        raise AuditError(
            f"The model {model.name} gives one image other scores in another batch, as dropout or "
            "batch statistics do. Call model.eval() before you export it."
        )
    known = Condition(images, known_rows(model, samples))
    compared = reproduced(model, samples.iloc[known.rows], predict(classifier, known))
    require_varied(model.name, classifier.reader.logits(outputs.double()).softmax(dim=1).numpy())
    return compared


def require_varied(name: str, probabilities: NDArray[np.float64]) -> None:
    bounded = probabilities.clip(CERTAIN, 1 - CERTAIN)
    if np.ptp(np.log(bounded / (1 - bounded)), axis=0).max() < LEAST_SPREAD:
        raise AuditError(
            f"The model {name} gives all images nearly the same probabilities, "
            f"{probabilities.mean(axis=0).round(3).tolist()}, so it would look perfectly robust. "
            "Check its weights, and its `input`: `mean` and `std` are for pixels from 0 to 1."
        )


def known_rows(model: Definition, samples: pd.DataFrame) -> NDArray[np.intp]:
    paths = pd.Series(list(model.known), dtype="str")
    rows = positions_of(paths, samples["path"], Path(f"{model.name}.known"), names_suffice=True)
    if (rows < 0).any():
        raise AuditError(
            f"The known scores of {model.name} name {listing(paths[rows < 0], 3)}, which is not "
            f"one image among the samples. Their paths are like {listing(samples['path'], 1)}."
        )
    return rows


def reproduced(model: Definition, rows: pd.DataFrame, ours: NDArray[np.float64]) -> pd.DataFrame:
    """With two classes, a known score may be that of the second alone."""
    gaps = []
    for (path, known), own in zip(model.known.items(), ours, strict=True):
        own = own[1:] if (len(known), len(own)) == (1, 2) else own
        if len(own) != len(known) or np.abs(own - known).max() > model.tolerance:
            raise AuditError(
                f"The model {model.name} should give {known} for {path}, and gives "
                f"{own.round(4).tolist()}. Check its `input` and `head`, dataset.resize, and the "
                "order of dataset.classes. If only its way of resizing differs, raise `tolerance`."
            )
        gaps.append(np.abs(own - known).max())
    return rows[["sample_id"]].assign(difference=np.array(gaps, dtype=float))
