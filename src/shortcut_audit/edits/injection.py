"""Finds the class that a marker stands for, and refuses a rate or a marker without effect."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from shortcut_audit.core.errors import AuditError, listing, suggestion
from shortcut_audit.data.samples import class_names, labelled
from shortcut_audit.edits.config import Rates


def marked_label(classes: list[str], marked_class: str | None) -> int:
    """The class that the marker stands for: the last one, unless the study names another."""
    if marked_class is None:
        return len(classes) - 1
    if marked_class not in classes:
        raise AuditError(
            f"shortcut.marked_class is {marked_class!r}.{suggestion(marked_class, classes)} "
            f"Allowed: {listing(classes)}."
        )
    return classes.index(marked_class)


def require_reachable(samples: pd.DataFrame, rates: list[Rates], marked_class: str | None) -> None:
    """A rate that rounds to no image would be the control under another name."""
    classes = class_names(samples)
    label = marked_label(classes, marked_class)
    if (labelled(samples, "test")["label"] == label).nunique() < 2:
        raise AuditError(
            f"The test split needs images of the marked class {classes[label]!r}, and of another. "
            "Add data, or name another shortcut.marked_class."
        )
    sizes = labelled(samples, "train")["label"].value_counts()
    marked_size, other_size = sizes.get(label, 0), max(sizes[sizes.index != label], default=0)
    for rate in rates:
        for key, percent, size in zip(rate._fields, rate, (marked_size, other_size), strict=True):
            if percent and not round(size * percent / 100):
                raise AuditError(
                    f"shortcut.{key} of {percent:g}% marks none of the {size} training images of "
                    "a class. Raise the rate, which is a percentage."
                )


# A marker shows if it changes some pixel by this many grey levels, in half of the images.
FAINTEST_CHANGE = 3


def require_visible(name: str, clean: NDArray[np.uint8], marked: NDArray[np.uint8]) -> None:
    change = np.abs(marked.astype(np.int16) - clean).max(axis=(1, 2, 3))
    if np.median(change) < FAINTEST_CHANGE:
        raise AuditError(
            f"The marker {name} cannot be seen in most of these images: it has the colour of what "
            "lies below it. Raise its opacity, move it, or choose another kind."
        )
