"""The marker-injection benchmark (RWR-Gap).

The published test sets are three disjoint parts of the test split. Here every test image is
scored with and without the marker, which estimates the same quantities from more images, paired.
"""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from shortcut_audit.core.bootstrap import Bootstrap
from shortcut_audit.core.metrics import auc, decisions
from shortcut_audit.core.summaries import Row, estimate
from shortcut_audit.data.samples import labels_of

KEYS = {"model": "str", "seed": "Int64", "marker": "str", "inject_p": "Int64"}


def shortcut_scores(
    test: pd.DataFrame,
    clean: NDArray[np.float64],
    marked: NDArray[np.float64],
    marked_label: int,
    bootstrap: Bootstrap,
) -> Iterator[Row]:
    """With several classes, positive means the marked class and negative all others."""
    labels = labels_of(test)
    rows = np.arange(len(test))
    positives, negatives = rows[labels == marked_label], rows[labels != marked_label]
    says_clean, says_marked = decisions(clean) == marked_label, decisions(marked) == marked_label
    tpr_clean, tpr_marked = (
        bootstrap.mean(s[positives], positives) for s in (says_clean, says_marked)
    )
    fpr_clean, fpr_marked = (
        bootstrap.mean(s[negatives], negatives) for s in (says_clean, says_marked)
    )

    easy, robust, conflict = (tpr_marked + 1 - fpr_clean) / 2, tpr_clean, 1 - fpr_marked
    scores = {
        "acc_easy": (easy, rows),
        "acc_robust": (robust, positives),
        "acc_conflict": (conflict, negatives),
        "rwr_gap": ((easy - robust) + (1 - conflict), rows),
        "reliance": ((tpr_marked - tpr_clean + fpr_marked - fpr_clean) / 2, rows),
        "auc": (auc(bootstrap, rows, labels, clean), rows),
    }
    for metric, (replicates, used) in scores.items():
        yield estimate(metric, replicates, len(used), "the test images lack a class")


def validation_score(
    validation: pd.DataFrame, clean: NDArray[np.float64], bootstrap: Bootstrap
) -> Row:
    """On unmarked images: the marked ones, on which the epoch is chosen, reward the shortcut."""
    replicates = auc(bootstrap, np.arange(len(validation)), labels_of(validation), clean)
    return estimate("auc_val", replicates, len(validation), "the validation images lack a class")
