"""One model's predictions for a shift's images."""

from dataclasses import dataclass
from functools import cached_property

import pandas as pd

from shortcut_audit.audits.stress.scores import Outputs
from shortcut_audit.core.predictions import (
    SOURCE_TEST,
    probabilities_in,
    stressed_name,
)
from shortcut_audit.core.storage import Frames
from shortcut_audit.data.config.shifts import Shift
from shortcut_audit.data.domains import stressed_rows


@dataclass(frozen=True)
class Predictions:
    tables: Frames
    samples: pd.DataFrame
    shift: Shift

    def __call__(self, test: str, generator: str | None = None) -> Outputs:
        rows = self._rows.get(test, self._rows[SOURCE_TEST])
        return Outputs(rows, probabilities_in(self.tables[stressed_name(test, generator)], rows))

    @cached_property
    def _rows(self) -> dict[str, pd.DataFrame]:
        return stressed_rows(self.samples, self.shift)
