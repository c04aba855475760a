"""Measures what a marker does to a model's predictions.

The published test sets are three disjoint parts of the test split. Here every test image is
scored with and without the marker, which estimates the same quantities from more images, paired.
With several classes, positive means the marked class and negative all others.
"""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from shortcut_audit.core.bootstrap import Bootstrap, Replicates
from shortcut_audit.core.metrics import Floats, Integers, auc, decisions
from shortcut_audit.core.summaries import Row, estimate
from shortcut_audit.data.samples import labels_of

# A prediction's RWR state says whether it is right with the marker aligned, and in conflict.
STATES = ("right_reason", "only_aligned", "only_conflict", "wrong")
NO_CLASS = "the test images lack a class"


@dataclass(frozen=True)
class Score:
    replicates: Replicates
    n: int
    # The reason that is reported if the score is undefined.
    undefined: str
    bounds: tuple[float, float] = (0, 1)

    def row(self, metric: str) -> Row:
        return estimate(metric, np.clip(self.replicates, *self.bounds), self.n, self.undefined)


Scores = dict[str, Score]


def states_of(labels: Integers, clean: Integers, marked: Integers, marked_label: int) -> Integers:
    """Returns positions in `STATES`, from the classes predicted without and with the marker."""
    agrees = labels == marked_label
    aligned, conflict = np.where(agrees, marked, clean), np.where(agrees, clean, marked)
    return 2 * (aligned != labels) + (conflict != labels)


def states_table(
    test: pd.DataFrame, clean: Integers, marked: Integers, marked_label: int
) -> pd.DataFrame:
    codes = states_of(labels_of(test), clean, marked, marked_label)
    return test[["sample_id", "label"]].assign(
        clean=clean, marked=marked, state=pd.array(STATES, dtype="str").take(codes)
    )


def shortcut_scores(
    test: pd.DataFrame, clean: Floats, marked: Floats, marked_label: int, bootstrap: Bootstrap
) -> Scores:
    labels, rows = labels_of(test), np.arange(len(test))
    easy = np.where((labels == marked_label)[:, None], marked, clean)
    return {
        **_decision_scores(labels, decisions(clean), decisions(marked), marked_label, bootstrap),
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


def validation_score(validation: pd.DataFrame, clean: Floats, bootstrap: Bootstrap) -> Score:
    """Scores unmarked images: the marked ones, which choose the epoch, reward the shortcut."""
    replicates = auc(bootstrap, np.arange(len(validation)), labels_of(validation), clean)
    return Score(replicates, len(validation), "the validation images lack a class")


def _decision_scores(
    labels: Integers, clean: Integers, marked: Integers, marked_label: int, bootstrap: Bootstrap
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
