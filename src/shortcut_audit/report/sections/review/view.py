"""The review's files, by model and by attribute."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from shortcut_audit.audits.review.redrawn import drawn_levels, drawn_name
from shortcut_audit.core.predictions import CLEAN, read_probabilities
from shortcut_audit.core.tables import read_table
from shortcut_audit.core.wording import where
from shortcut_audit.data.images.array import open_images
from shortcut_audit.report.context import Context


@dataclass(frozen=True)
class Files:
    summary: pd.DataFrame
    checks: pd.DataFrame
    # By the last two parts of their paths.
    others: dict[tuple[str, str], Path]

    @classmethod
    def read(cls, paths: Sequence[Path]) -> "Files":
        summary, checks, *others = paths
        return cls(
            read_table(summary), read_table(checks), {(p.parent.name, p.name): p for p in others}
        )

    def probabilities(self, model: str, rows: pd.DataFrame) -> NDArray[np.float64]:
        return read_probabilities(self.others[model, "real"] / f"{CLEAN}.csv", rows)

    def example(self, model: str, test: str) -> NDArray[np.uint8]:
        """One image without and with an edit."""
        folder = self.others[model, "examples"]
        return np.concatenate([np.load(folder / f"{name}.npy") for name in (CLEAN, test)])

    def known(self, model: str) -> pd.Series:
        return read_table(self.others[model, "known.parquet"])["difference"]

    def redrawn(
        self, context: Context, name: str, pair: Sequence[str], count: int
    ) -> list[NDArray[np.uint8]]:
        """Random test images of the first level, drawn at each of the two."""
        levels = drawn_levels(context.samples, context.study.redrawn[name]).categories
        folder = self.others[name, "fold-0"]
        rows = read_table(folder / "rows.parquet")
        shown = where(rows, level=pair[0]).sort_values("sample_id").index[:count]
        names = (drawn_name(levels.get_loc(level)) for level in pair)
        return [open_images(folder / f"{own}.npy")[rows[own].cumsum()[shown] - 1] for own in names]
