"""The rows that a model for a shift is trained and tested on."""

import pandas as pd

from shortcut_audit.core.errors import AuditError, listing
from shortcut_audit.core.predictions import REAL_TARGET, SOURCE_TEST, VALIDATION
from shortcut_audit.data.config.shifts import Shift
from shortcut_audit.data.samples import class_names, examples_of, in_source, in_target, labelled

EMBEDDED_IMAGES, MIN_TARGET_LABELS = 1000, 10


def source_rows(samples: pd.DataFrame, shift: Shift) -> pd.DataFrame:
    """The rows that a model for this shift may train and validate on."""
    return samples[in_source(samples, shift)]


def stressed_rows(samples: pd.DataFrame, shift: Shift) -> dict[str, pd.DataFrame]:
    """The test split's source and target rows, and the validation rows that set a threshold."""
    test, source = samples["split"] == "test", in_source(samples, shift)
    return {
        SOURCE_TEST: samples[test & source],
        REAL_TARGET: samples[test & in_target(samples, shift)],
        VALIDATION: samples[(samples["split"] == "val") & source],
    }


def embedded(rows: pd.DataFrame) -> pd.DataFrame:
    """The subset of a domain's rows whose features are compared."""
    return examples_of(rows, EMBEDDED_IMAGES)


def target_is_labelled(samples: pd.DataFrame, shift: Shift) -> bool:
    """Whether the target has enough labels for a label classifier to learn each class there."""
    counts = labelled(samples[in_target(samples, shift)], "train")["label"].value_counts()
    return len(counts) == len(class_names(samples)) and counts.min() >= MIN_TARGET_LABELS


def held_out(samples: pd.DataFrame, shift: Shift) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The source rows that measure a zoo's source accuracy, and its pool of target rows.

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
