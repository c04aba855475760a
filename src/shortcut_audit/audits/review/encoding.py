"""Does a model encode an attribute, within each class? That alone is not reliance."""

from collections.abc import Iterator, Mapping

import numpy as np
import pandas as pd

from shortcut_audit.audits.association import BLANK
from shortcut_audit.audits.review.decisions import Tested
from shortcut_audit.audits.review.intervals import TOO_FEW
from shortcut_audit.core.metrics import Floats, Integers, auc
from shortcut_audit.core.summaries import Row, estimate, missing
from shortcut_audit.data.folds import fold_of

FOLDS, FEWEST_GROUPS = 5, 10
# Of the standardised features' total variance. It is fixed, so nothing is tuned on test images.
PENALTY = 0.3


def encoding_rows(
    tested: Tested, levels: Mapping[str, pd.Categorical], rows: Integers, features: Floats
) -> Iterator[Row]:
    """The AUC of a linear probe that is cross-fitted by group, as the mean over the classes."""
    folds = fold_of(tested.samples, FOLDS).to_numpy()[rows]
    wanted = np.hstack([np.eye(len(own.categories))[own.codes[rows]] for own in levels.values()])
    scores, labels = np.zeros_like(wanted), tested.labels[rows]
    for label, fold in np.ndindex(len(tested.classes), FOLDS):
        fitted, held = ((labels == label) & own for own in (folds != fold, folds == fold))
        if fitted.any() and held.any():
            scores[held] = _ridge(features[fitted], wanted[fitted], features[held])
    ends = np.cumsum([len(own.categories) for own in levels.values()])
    for (name, own), own_scores in zip(levels.items(), np.hsplit(scores, ends[:-1]), strict=True):
        areas, n, codes = [], 0, own.codes[rows]
        for label in range(len(tested.classes)):
            sizes = [
                tested.groups_in(rows[(labels == label) & (codes == c)])
                for c in range(len(own.categories))
            ]
            usable = np.flatnonzero((np.array(sizes) >= FEWEST_GROUPS) & (own.categories != BLANK))
            if len(usable) > 1:
                used = (labels == label) & np.isin(codes, usable)
                told = own_scores[used][:, usable]
                told = told - told.mean(axis=1, keepdims=True)
                areas.append(
                    auc(tested.bootstrap, rows[used], usable.searchsorted(codes[used]), told)
                )
                n += int(used.sum())
        row = estimate("encoding", np.mean(areas, axis=0), n, TOO_FEW) if areas else None
        yield {"attribute": name} | (row or missing("encoding", 0, TOO_FEW))


def _ridge(features: Floats, wanted: Floats, asked: Floats) -> Floats:
    """Without an intercept: it would differ between folds, against each fold's own cases."""
    centre, scale = features.mean(axis=0), features.std(axis=0) + 1e-6
    known, asked = ((own - centre) / scale for own in (features, asked))
    wanted, (count, width) = wanted - wanted.mean(axis=0), known.shape
    if count < width:
        return (
            asked
            @ known.T
            @ np.linalg.solve(known @ known.T + PENALTY * width * np.eye(count), wanted)
        )
    return asked @ np.linalg.solve(
        known.T @ known + PENALTY * width * np.eye(width), known.T @ wanted
    )
