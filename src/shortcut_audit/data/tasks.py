"""The rows that a model for a shift is trained and tested on."""

import pandas as pd

from shortcut_audit.data.samples import in_source, in_target
from shortcut_audit.study.shifts import Shift


def source_rows(samples: pd.DataFrame, shift: Shift) -> pd.DataFrame:
    """All that it may train and validate on."""
    return samples[in_source(samples, shift)]


def tested_domains(samples: pd.DataFrame, shift: Shift) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The test split's source rows and target rows."""
    test = samples["split"] == "test"
    return samples[test & in_source(samples, shift)], samples[test & in_target(samples, shift)]
