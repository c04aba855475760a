"""What a marker does to a model's predictions.

The published test sets are three disjoint parts of the test split. Here every test image is
scored with and without the marker, which estimates the same quantities from more images, paired.
With several classes, positive means the marked class and negative all others.
"""

from dataclasses import replace

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from shortcut_audit.audits.shortcut.runs import Score, Scores
from shortcut_audit.audits.shortcut.states import STATES, Classes, states_of
from shortcut_audit.core.bootstrap import Bootstrap
from shortcut_audit.core.metrics import auc, decisions
from shortcut_audit.data.samples import labels_of

Probabilities = NDArray[np.float64]
NO_CLASS = "the test images lack a class"


def shortcut_scores(
    test: pd.DataFrame,
    clean: Probabilities,
    marked: Probabilities,
    marked_label: int,
    bootstrap: Bootstrap,
) -> Scores:
    labels, rows = labels_of(test), np.arange(len(test))
    easy = np.where((labels == marked_label)[:, None], marked, clean)
    return _decision_scores(
        labels, decisions(clean), decisions(marked), marked_label, bootstrap
    ) | {
        "auc": Score(auc(bootstrap, rows, labels, clean), len(rows), NO_CLASS),
        "auc_easy": Score(auc(bootstrap, rows, labels, easy), len(rows), NO_CLASS),
    }


def epoch_scores(
    test: pd.DataFrame, tracked: pd.DataFrame, marked_label: int, bootstrap: Bootstrap
) -> dict[int, Scores]:
    """`tracked` is a states table with a row for each test image and `epoch`."""
    wide = tracked.pivot(index="sample_id", columns="epoch", values=["clean", "marked"])
    clean, marked = (wide[name].loc[test["sample_id"]].to_numpy() for name in ("clean", "marked"))
    scores = _decision_scores(labels_of(test), clean, marked, marked_label, bootstrap)
    return {
        epoch: {
            metric: replace(scores[metric], replicates=scores[metric].replicates[:, position])
            for metric in (*STATES, "rwr_gap", "reliance")
        }
        for position, epoch in enumerate(wide["clean"].columns.tolist())
    }


def validation_score(validation: pd.DataFrame, clean: Probabilities, bootstrap: Bootstrap) -> Score:
    """Scores unmarked images: the marked ones, which choose the epoch, reward the shortcut."""
    replicates = auc(bootstrap, np.arange(len(validation)), labels_of(validation), clean)
    return Score(replicates, len(validation), "the validation images lack a class")


def _decision_scores(
    labels: Classes, clean: Classes, marked: Classes, marked_label: int, bootstrap: Bootstrap
) -> Scores:
    """`clean` and `marked` have a row for each image, and may have a column for each epoch."""
    rows = np.arange(len(labels))
    positives, negatives = rows[labels == marked_label], rows[labels != marked_label]
    tpr_clean, tpr_marked, fpr_clean, fpr_marked = (
        bootstrap.mean(y_pred[part] == marked_label, part)
        for part in (positives, negatives)
        for y_pred in (clean, marked)
    )
    easy = (tpr_marked + 1 - fpr_clean) / 2
    reliance = (tpr_marked - tpr_clean + fpr_marked - fpr_clean) / 2
    states = states_of(labels, clean.T, marked.T, marked_label).T
    return {
        "acc_easy": Score(easy, len(rows), NO_CLASS),
        "acc_robust": Score(tpr_clean, len(positives), NO_CLASS),
        "acc_conflict": Score(1 - fpr_marked, len(negatives), NO_CLASS),
        "gap_robust": Score(easy - tpr_clean, len(rows), NO_CLASS, (-1, 1)),
        "gap_conflict": Score(fpr_marked, len(negatives), NO_CLASS),
        "rwr_gap": Score(easy - tpr_clean + fpr_marked, len(rows), NO_CLASS, (-1, 2)),
        "reliance": Score(reliance, len(rows), NO_CLASS, (-1, 1)),
        "tpr_change": Score(tpr_marked - tpr_clean, len(positives), NO_CLASS, (-1, 1)),
        "fpr_change": Score(fpr_marked - fpr_clean, len(negatives), NO_CLASS, (-1, 1)),
        **{
            state: Score(bootstrap.mean(states == code, rows), len(rows), NO_CLASS)
            for code, state in enumerate(STATES)
        },
    }
