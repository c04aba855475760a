"""One generator's images for one intervention, and tables of what was done."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from shortcut_audit.core.storage import Arrays, Frames, arrays_in, tables_in
from shortcut_audit.generators.config import CYCLES

COUNTERFACTUAL, NULL_EDIT = TESTS = ("counterfactual", "null_edit")


@dataclass(frozen=True, eq=False)
class Store:
    intervention: str
    generator: str
    arrays: Arrays
    tables: Frames

    @classmethod
    def from_path(cls, folder: Path) -> "Store":
        """The folder ends in <intervention>/generated/<generator>."""
        return cls(folder.parents[1].name, folder.name, arrays_in(folder), tables_in(folder))

    @property
    def names(self) -> list[str]:
        """The names of its image arrays."""
        return [name for name in (*TESTS, *map(cycled, CYCLES)) if name in self.arrays]

    def key(self, name: str) -> str:
        """Where a network's outputs for these images are, within that network's folder."""
        return f"{self.intervention}/{self.generator}/{name}"

    def images(self, name: str) -> NDArray[np.uint8]:
        return self.arrays[name]

    def table(self, name: str = COUNTERFACTUAL) -> pd.DataFrame:
        """A row for each image of the array, indexed by its original's row in the study."""
        return self.tables["samples" if name in TESTS else "cycles"].set_index("row")

    def rows(self, name: str = COUNTERFACTUAL) -> NDArray[np.intp]:
        return self.table(name).index.to_numpy()


def cycled(count: int) -> str:
    return f"cycles-{count}"


def distances_l1(images: NDArray[np.uint8], others: Iterator[NDArray[np.uint8]]) -> list[float]:
    """Compares one image at a time, since the arrays may not fit in memory."""
    return [np.abs(a.astype(int) - b).mean() for a, b in zip(images, others, strict=True)]
