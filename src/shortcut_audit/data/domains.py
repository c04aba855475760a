"""Chooses the rows that a network is trained and tested on: by a shift's domains, or by folds."""

import numpy as np
import pandas as pd

from shortcut_audit.core.errors import AuditError, listing
from shortcut_audit.core.predictions import REAL_TARGET, SOURCE_TEST, VALIDATION
from shortcut_audit.core.seeds import seed_for
from shortcut_audit.data.config.shifts import Shift
from shortcut_audit.data.samples import class_names, examples_of, in_source, in_target, labelled

# This many images show a domain's features well enough, and bound the time to compare them.
EMBEDDED_IMAGES = 1000
# A label classifier needs this many target images of each class to learn from them.
MIN_TARGET_LABELS = 10
# If all images are test data, an auxiliary network is cross-fitted on this many folds of groups.
FOLDS = 2
# Of its training groups, one in this many validates it.
ONE_IN_VALIDATION = 8


def source_rows(samples: pd.DataFrame, shift: Shift) -> pd.DataFrame:
    """Returns the rows that a model for this shift may train and validate on."""
    return samples[in_source(samples, shift)]


def stressed_rows(samples: pd.DataFrame, shift: Shift) -> dict[str, pd.DataFrame]:
    """Returns the source's and the target's test rows, and the rows that set a threshold."""
    test, source = samples["split"] == "test", in_source(samples, shift)
    return {
        SOURCE_TEST: samples[test & source],
        REAL_TARGET: samples[test & in_target(samples, shift)],
        VALIDATION: samples[(samples["split"] == "val") & source],
    }


def embedded(rows: pd.DataFrame) -> pd.DataFrame:
    """Returns the subset of a domain's rows whose features are compared."""
    return examples_of(rows, EMBEDDED_IMAGES)


def target_is_labelled(samples: pd.DataFrame, shift: Shift) -> bool:
    """Tests whether a label classifier has enough labels to learn each class in the target."""
    counts = labelled(samples[in_target(samples, shift)], "train")["label"].value_counts()
    return len(counts) == len(class_names(samples)) and counts.min() >= MIN_TARGET_LABELS


def held_out(samples: pd.DataFrame, shift: Shift) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Returns the source rows that measure a zoo's source accuracy, and its pool of target rows.

    A patient whom the zoo has seen in the source is not out of distribution in the target.
    """
    source, target = source_rows(samples, shift), samples[in_target(samples, shift)]
    seen_groups = labelled(source, "train", "val")["group_id"]
    pool = labelled(target[~target["group_id"].isin(seen_groups)], "train", "val", "test")
    return labelled(source, "val", "test"), pool


def require_every_class(samples: pd.DataFrame, shift: Shift) -> None:
    """A model that is trained on the source needs training images of every class there."""
    trained = set(labelled(source_rows(samples, shift), "train")["class_name"])
    if absent := [name for name in class_names(samples) if name not in trained]:
        raise AuditError(
            f"The source of the shift {shift.key} has no training image of the class "
            f"{listing(absent)}. Choose a larger source, or leave the class out."
        )


def fold_of(samples: pd.DataFrame, folds: int, purpose: str = "fold") -> pd.Series:
    groups = samples["group_id"]
    return groups.map({group: seed_for(purpose, group) % folds for group in groups.unique()})


def fold_view(samples: pd.DataFrame, fold: int) -> pd.DataFrame:
    """Makes this fold the test split, unless the study has a training split of its own."""
    if (samples["split"] == "train").any():
        return samples
    held_out = [fold_of(samples, FOLDS) == fold, fold_of(samples, ONE_IN_VALIDATION, "val") == 0]
    return samples.assign(split=np.select(held_out, ["test", "val"], "train"))
