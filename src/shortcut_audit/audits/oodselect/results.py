"""The outputs of the audit's steps, which its checks and its report section read."""

from collections.abc import Mapping
from dataclasses import dataclass, fields

import pandas as pd

from shortcut_audit.audits.oodselect.selection import Selection
from shortcut_audit.core.storage import Frames
from shortcut_audit.data.config.shifts import Shift


@dataclass(frozen=True)
class Results:
    summary: pd.DataFrame
    # The outer keys are shifts, and the inner keys are the names of tables.
    tables: Mapping[str, Frames]

    def selection(self, shift: Shift) -> Selection:
        return Selection(*(self.tables[shift.key][field.name] for field in fields(Selection)))
