"""A folder of counterfactuals: the images, their null edits, and a table of what was done."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from shortcut_audit.core.tables import read_table, write_table
from shortcut_audit.data.images.array import open_images, write_images

# Draws the factual images again, with the attributes of the given rows.
Redraw = Callable[[pd.DataFrame], Iterator[NDArray[np.uint8]]]
TESTS = ("counterfactual", "null_edit")


@dataclass(frozen=True)
class Store:
    folder: Path

    def images(self, test: str) -> NDArray[np.uint8]:
        return open_images(self.folder / f"{test}.npy")

    def table(self) -> pd.DataFrame:
        return read_table(self.folder / "samples.parquet")

    def rows(self) -> NDArray[np.intp]:
        """Where each image's original is in the study's array."""
        return self.table()["row"].to_numpy()

    def write(
        self,
        redraw: Redraw,
        factual: pd.DataFrame,
        changed: pd.DataFrame,
        attribute: str,
        originals: NDArray[np.uint8],
    ) -> None:
        shape = (len(factual), *originals.shape[1:])
        for test, rows in zip(TESTS, (changed, factual), strict=True):
            write_images(redraw(rows), shape, self.folder / f"{test}.npy")
        pairs = zip(self.images("counterfactual"), factual.index, strict=True)
        table = factual[["sample_id"]].assign(
            row=factual.index,
            intervention=attribute,
            factual=factual[attribute],
            counterfactual=changed[attribute],
            change_l1=[np.abs(image.astype(int) - originals[row]).mean() for image, row in pairs],
        )
        write_table(table, self.folder / "samples.parquet")
