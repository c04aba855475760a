"""What a network learns about a shift, expressed as a relabelled samples table."""

from typing import Literal

import pandas as pd

from shortcut_audit.data.samples import in_source, in_target
from shortcut_audit.study.shifts import Shift

# A classifier learns the study's label on the source; a judge learns to tell the domains apart.
Role = Literal["classifier", "judge"]


def labelled_for(role: Role, samples: pd.DataFrame, shift: Shift) -> pd.DataFrame:
    """All rows, with the labels that this role predicts."""
    if role == "classifier":
        return samples
    target = in_target(samples, shift)
    label = target.astype("Int64").where(in_source(samples, shift) | target)
    return samples.assign(label=label, class_name=label.map({0: "source", 1: "target"}))


def seen_by(role: Role, samples: pd.DataFrame, shift: Shift) -> pd.DataFrame:
    """The rows that this role may train and validate on."""
    rows = labelled_for(role, samples, shift)
    return rows[in_source(rows, shift)] if role == "classifier" else rows


def tested_domains(samples: pd.DataFrame, shift: Shift) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The test split's source rows and target rows."""
    test = samples["split"] == "test"
    return samples[test & in_source(samples, shift)], samples[test & in_target(samples, shift)]
