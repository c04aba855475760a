"""What a network learns about a shift, expressed as a relabelled samples table."""

from typing import Literal

import pandas as pd

from shortcut_audit.data.samples import in_source, in_target
from shortcut_audit.study.shifts import Shift

# A classifier learns the study's label on the source; a judge learns to tell the domains apart.
Role = Literal["classifier", "judge"]


def labelled_for(role: Role, samples: pd.DataFrame, shift: Shift) -> pd.DataFrame:
    """The rows of both domains, with the labels that this role predicts."""
    target = in_target(samples, shift)
    if role == "judge":
        names = target.map({False: "source", True: "target"})
        samples = samples.assign(label=target.astype("Int64"), class_name=names)
    return samples[in_source(samples, shift) | target]
