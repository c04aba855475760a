"""What a model loses on the real images whose attribute points away from their label."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from shortcut_audit.audits.review.evaluation import EvaluationSet
from shortcut_audit.audits.review.subgroups import FEWEST_FOR_AUC
from shortcut_audit.core.estimates import TOO_FEW
from shortcut_audit.core.metrics import Integers
from shortcut_audit.core.summaries import Row, estimate, missing
from shortcut_audit.data.levels import BLANK

ACCURACIES = ("accuracy_agreeing", "accuracy_conflicting")


def conflict_rows(cases: EvaluationSet, levels: pd.Categorical, y_pred: Integers) -> Iterator[Row]:
    """An image conflicts if its class is rarer at its level than overall. Classes weigh equally."""
    known, classes = np.asarray(levels != BLANK), len(cases.classes)
    counts = np.zeros((len(levels.categories), classes))
    np.add.at(counts, (levels.codes[known], cases.labels[known]), 1)
    rarer = counts * counts.sum() < np.outer(counts.sum(axis=1), counts.sum(axis=0))
    # The third side holds the blanks.
    cells = classes * np.where(known, rarer[levels.codes, cases.labels], 2) + cases.labels
    counted = cases.groups_by(cells, 3 * classes).reshape(3, -1)[:2].min(axis=0) >= FEWEST_FOR_AUC
    if counted.sum() < 2:
        yield from (
            missing(name, int(known.sum()), TOO_FEW) for name in (*ACCURACIES, "conflict_cost")
        )
        return
    correct, images = (
        cases.sums(cells, 3 * classes, values).reshape(3, classes, -1)[:2, counted]
        for values in ((y_pred == cases.labels).astype(float), 1)
    )
    scores = (correct / np.where(images > 0, images, np.nan)).mean(axis=1)
    for metric, score, sizes in zip(ACCURACIES, scores, images[..., 0], strict=True):
        yield estimate(metric, score, int(sizes.sum()), TOO_FEW)
    yield estimate("conflict_cost", scores[0] - scores[1], int(known.sum()), TOO_FEW)
