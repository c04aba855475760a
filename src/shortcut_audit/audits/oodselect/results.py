"""What its steps have made, for its checks and its section."""

from collections.abc import Mapping
from dataclasses import dataclass, fields

from shortcut_audit.audits.oodselect.selection import Selection
from shortcut_audit.core.folders import Frames
from shortcut_audit.data.config.shifts import Shift


@dataclass(frozen=True)
class Results:
    # By shift, and by the name of the table.
    tables: Mapping[str, Frames]

    def selection(self, shift: Shift) -> Selection:
        return Selection(*(self.tables[shift.key][field.name] for field in fields(Selection)))
