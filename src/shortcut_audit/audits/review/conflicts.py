"""What a model loses on the real images whose attribute points away from their label."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from shortcut_audit.audits.association import BLANK
from shortcut_audit.audits.review.decisions import Tested
from shortcut_audit.audits.review.intervals import TOO_FEW
from shortcut_audit.core.metrics import Integers
from shortcut_audit.core.summaries import Row, estimate, missing

FEWEST_GROUPS = 10


def conflict_rows(tested: Tested, levels: pd.Categorical, said: Integers) -> Iterator[Row]:
    """An image conflicts if its class is rarer at its level than overall. Classes count alike."""
    known = np.flatnonzero(levels != BLANK)
    labels, codes = tested.labels[known], levels.codes[known]
    counts = np.zeros((len(levels.categories), len(tested.classes)))
    np.add.at(counts, (codes, labels), 1)
    rarer = counts * counts.sum() < np.outer(counts.sum(axis=1), counts.sum(axis=0))
    sides = {
        "accuracy_agreeing": ~rarer[codes, labels],
        "accuracy_conflicting": rarer[codes, labels],
    }
    counted = [
        label
        for label in range(len(tested.classes))
        if all(
            tested.groups_in(known[own & (labels == label)]) >= FEWEST_GROUPS
            for own in sides.values()
        )
    ]
    if len(counted) < 2:
        yield from (missing(metric, len(known), TOO_FEW) for metric in (*sides, "conflict_cost"))
        return
    right, scores = (said == tested.labels).astype(float), []
    for metric, own in sides.items():
        rows = known[own & np.isin(labels, counted)]
        scores.append(tested.by_class(right[rows], rows)[:, counted].mean(axis=1))
        yield estimate(metric, scores[-1], len(rows), TOO_FEW)
    yield estimate("conflict_cost", scores[0] - scores[1], len(known), TOO_FEW)
