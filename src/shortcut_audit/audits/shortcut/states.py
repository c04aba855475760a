"""RWR states: whether a prediction is right with the marker aligned, and in conflict."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from shortcut_audit.data.samples import labels_of

Classes = NDArray[np.intp]
STATES = ("right_reason", "only_aligned", "only_conflict", "wrong")


def states_of(labels: Classes, clean: Classes, marked: Classes, marked_label: int) -> Classes:
    """Returns positions in `STATES`, from the classes predicted without and with the marker."""
    agrees = labels == marked_label
    aligned, conflict = np.where(agrees, marked, clean), np.where(agrees, clean, marked)
    return 2 * (aligned != labels) + (conflict != labels)


def states_table(
    test: pd.DataFrame, clean: Classes, marked: Classes, marked_label: int
) -> pd.DataFrame:
    codes = states_of(labels_of(test), clean, marked, marked_label)
    return test[["sample_id", "label"]].assign(
        clean=clean, marked=marked, state=pd.array(STATES, dtype="str").take(codes)
    )
