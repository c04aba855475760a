"""The outputs of the benchmark's steps, which its checks and its section read."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from shortcut_audit.core.tables import read_table
from shortcut_audit.data.images.array import open_images


@dataclass(frozen=True)
class Triplets:
    panels: pd.DataFrame
    images: NDArray[np.uint8]

    @classmethod
    def from_path(cls, folder: Path) -> "Triplets":
        return cls(read_table(folder / "panels.parquet"), open_images(folder / "panels.npy"))


@dataclass(frozen=True)
class Results:
    summary: pd.DataFrame
    epochs: pd.DataFrame
    comparisons: pd.DataFrame
    examples: NDArray[np.uint8]
    triplets: Triplets
