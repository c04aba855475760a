"""The folder of a store, which ends in <intervention>/generated/<generator>."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from PIL import Image

from shortcut_audit.core.files import atomic
from shortcut_audit.core.tables import write_table
from shortcut_audit.data.images.array import open_images, write_images
from shortcut_audit.generators.config import CYCLES
from shortcut_audit.generators.store import COUNTERFACTUAL, cycled, distances_l1

SHEET_ROWS, SHEET_COLUMNS = 16, 4


@dataclass(frozen=True)
class StoreWriter:
    folder: Path

    def write_images(
        self, name: str, blocks: Iterator[NDArray[np.uint8]], count: int, like: NDArray[np.uint8]
    ) -> None:
        write_images(blocks, (count, *like.shape[1:]), self.folder / f"{name}.npy")

    def describe(
        self,
        samples: pd.DataFrame,
        node: str,
        factual: pd.DataFrame,
        changed: pd.DataFrame,
        originals: NDArray[np.uint8],
    ) -> None:
        """Adds the table and a picture to the counterfactuals."""
        counterfactuals = open_images(self.folder / f"{COUNTERFACTUAL}.npy")
        table = _identities(samples, factual.index).assign(
            intervention=node,
            **factual.add_prefix("factual_"),
            **changed.add_prefix("counterfactual_"),
            change_l1=distances_l1(counterfactuals, (originals[row] for row in factual.index)),
        )
        write_table(table, self.folder / "samples.parquet")
        shown = SHEET_ROWS * SHEET_COLUMNS
        with atomic(self.folder / "pairs.png") as scratch:
            _sheet(originals[factual.index[:shown]], counterfactuals[:shown]).save(scratch)

    def write_cycles(
        self,
        samples: pd.DataFrame,
        rows: pd.Index,
        images: NDArray[np.uint8],
        distances: NDArray[np.float32],
    ) -> None:
        for count, block in zip(CYCLES, images, strict=True):
            self.write_images(cycled(count), iter([block]), len(rows), block)
        columns = {f"l1_{count}": l1 for count, l1 in zip(CYCLES, distances, strict=True)}
        write_table(_identities(samples, rows).assign(**columns), self.folder / "cycles.parquet")


def _identities(samples: pd.DataFrame, rows: pd.Index) -> pd.DataFrame:
    return samples.loc[rows, ["sample_id"]].assign(row=rows)


def _sheet(before: NDArray[np.uint8], after: NDArray[np.uint8]) -> Image.Image:
    gaps = [(0, -len(before) % SHEET_COLUMNS), (0, 0), (0, 4), (0, 8)]
    pairs = np.pad(np.concatenate([before, after], axis=-1), gaps, constant_values=255)
    channels, height, width = pairs.shape[1:]
    grid = pairs.reshape(-1, SHEET_COLUMNS, channels, height, width).transpose(0, 3, 1, 4, 2)
    return Image.fromarray(grid.reshape(-1, SHEET_COLUMNS * width, channels).squeeze())
