"""A store holds one generator's images for one intervention, and tables of what was done.

Its folder ends in <intervention>/generated/<generator>.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from PIL import Image

from shortcut_audit.core.files import atomic
from shortcut_audit.core.storage import Arrays, Frames, arrays_in, tables_in
from shortcut_audit.core.tables import write_table
from shortcut_audit.data.images.array import write_images
from shortcut_audit.generators.config import CYCLES

COUNTERFACTUAL = "counterfactual"
NULL_EDIT = "null_edit"
TESTS = (COUNTERFACTUAL, NULL_EDIT)
# The picture pairs.png has this many pairs of an original and its counterfactual.
SHEET_PAIRS = 64
SHEET_COLUMNS = 4
Blocks = Iterator[NDArray[np.uint8]]


@dataclass(frozen=True, eq=False)
class Store:
    intervention: str
    generator: str
    arrays: Arrays
    tables: Frames

    @classmethod
    def from_path(cls, folder: Path) -> "Store":
        return cls(folder.parents[1].name, folder.name, arrays_in(folder), tables_in(folder))

    @property
    def names(self) -> list[str]:
        """Lists the names of its image arrays."""
        return [name for name in (*TESTS, *map(cycled, CYCLES)) if name in self.arrays]

    def key(self, name: str) -> str:
        """Says where a network's outputs for these images are, within that network's folder."""
        return f"{self.intervention}/{self.generator}/{name}"

    def images(self, name: str) -> NDArray[np.uint8]:
        return self.arrays[name]

    def table(self, name: str = COUNTERFACTUAL) -> pd.DataFrame:
        """Returns a row for each image of the array, indexed by its original's row in the study."""
        return self.tables["samples" if name in TESTS else "cycles"].set_index("row")

    def rows(self, name: str = COUNTERFACTUAL) -> NDArray[np.intp]:
        return self.table(name).index.to_numpy()


def cycled(count: int) -> str:
    return f"cycles-{count}"


def distances_l1(images: NDArray[np.uint8], others: Blocks) -> list[float]:
    """Compares one image at a time, since the arrays may not fit in memory."""
    return [np.abs(a.astype(int) - b).mean() for a, b in zip(images, others, strict=True)]


@dataclass(frozen=True, eq=False)
class StoreWriter:
    folder: Path
    samples: pd.DataFrame
    originals: NDArray[np.uint8]

    def write_images(self, name: str, blocks: Blocks, count: int) -> None:
        write_images(blocks, (count, *self.originals.shape[1:]), self.folder / f"{name}.npy")

    def write_counterfactuals(
        self, blocks: Blocks, node: str, before: pd.DataFrame, after: pd.DataFrame
    ) -> None:
        """Writes the images, a table of their attributes before and after, and a picture."""
        self.write_images(COUNTERFACTUAL, blocks, len(rows := before.index))
        images = arrays_in(self.folder)[COUNTERFACTUAL]
        attributes = {**before.add_prefix("factual_"), **after.add_prefix("counterfactual_")}
        change = distances_l1(images, (self.originals[row] for row in rows))
        self._write_table("samples", rows, intervention=node, **attributes, change_l1=change)
        with atomic(self.folder / "pairs.png") as scratch:
            _sheet(self.originals[rows[:SHEET_PAIRS]], images[:SHEET_PAIRS]).save(scratch)

    def write_cycles(
        self, rows: pd.Index, ends: NDArray[np.uint8], l1: NDArray[np.float32]
    ) -> None:
        """Writes the images after each of CYCLES, and their distances from the originals."""
        for count, block in zip(CYCLES, ends, strict=True):
            self.write_images(cycled(count), iter([block]), len(rows))
        columns = {f"l1_{count}": column for count, column in zip(CYCLES, l1, strict=True)}
        self._write_table("cycles", rows, **columns)

    def _write_table(self, name: str, rows: pd.Index, **columns: Any) -> None:
        table = self.samples.loc[rows, ["sample_id"]].assign(row=rows, **columns)
        write_table(table, self.folder / f"{name}.parquet")


def _sheet(before: NDArray[np.uint8], after: NDArray[np.uint8]) -> Image.Image:
    gaps = [(0, -len(before) % SHEET_COLUMNS), (0, 0), (0, 4), (0, 8)]
    pairs = np.pad(np.concatenate([before, after], axis=-1), gaps, constant_values=255)
    channels, height, width = pairs.shape[1:]
    grid = pairs.reshape(-1, SHEET_COLUMNS, channels, height, width).transpose(0, 3, 1, 4, 2)
    return Image.fromarray(grid.reshape(-1, SHEET_COLUMNS * width, channels).squeeze())
