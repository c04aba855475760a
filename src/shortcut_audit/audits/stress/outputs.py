"""What one model made of a shift's images."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import pandas as pd

from shortcut_audit.audits.stress.scores import Outputs
from shortcut_audit.core.predictions import (
    SOURCE_TEST,
    read_probabilities,
    stressed_name,
)
from shortcut_audit.data.domains import stressed_rows
from shortcut_audit.study.shifts import Shift


@dataclass(frozen=True)
class Predictions:
    folder: Path
    samples: pd.DataFrame
    shift: Shift

    def __call__(self, test: str, generator: str | None = None) -> Outputs:
        rows = self._rows.get(test, self._rows[SOURCE_TEST])
        path = self.folder / f"{stressed_name(test, generator)}.csv"
        return Outputs(rows, read_probabilities(path, rows))

    @cached_property
    def _rows(self) -> dict[str, pd.DataFrame]:
        return stressed_rows(self.samples, self.shift)
