"""Morpho-MNIST (Castro et al., JMLR 2019) with the thickness and intensity of Pawlowski et al."""

from pathlib import Path

import pandas as pd

from shortcut_audit.core.errors import AuditError
from shortcut_audit.data.config.dataset import Origin
from shortcut_audit.data.folder import Folder
from shortcut_audit.data.formats.base import Format
from shortcut_audit.data.images.idx import read_idx
from shortcut_audit.data.tables.columns import column, places
from shortcut_audit.data.tables.joins import stacked
from shortcut_audit.data.tables.numbers import numbers

PREFIXES = {"train": "train", "test": "t10k"}


class MorphoMNIST(Format):
    def is_in(self, folder: Folder) -> bool:
        return folder.find(*self.tables) is not None

    def read(self, folder: Folder, origin: Origin) -> pd.DataFrame:
        folder.table(*self.tables, needed=self.signature)  # At least one table must exist.
        parts = {}
        for split, prefix in PREFIXES.items():
            table = folder.optional_table(f"{prefix}-morpho.csv", needed=self.signature)
            if table is not None:
                parts[split] = _with_images(table, folder, prefix)
        return stacked(parts)

    def fitted(self, origin: Origin, table: pd.DataFrame) -> Origin:
        """Uses the published split, if both of its parts are present."""
        split = origin.columns.split or ("split" if table["split"].nunique() > 1 else None)
        return origin.model_copy(
            update={"columns": origin.columns.model_copy(update={"split": split})}
        )


def _with_images(table: pd.DataFrame, folder: Folder, prefix: str) -> pd.DataFrame:
    images, labels = (
        _file(folder, f"{prefix}-{name}-ubyte") for name in ("images-idx3", "labels-idx1")
    )
    digits, cells = read_idx(labels, 1), column(table, "index")
    if len(digits) != len(read_idx(images, 3)):
        raise AuditError(f"{images} and {labels} differ in length. Download both again.")
    if not (known := (positions := numbers(cells)).isin(range(len(digits)))).all():
        raise AuditError(f"{places(cells[~known])}: not the number of an image in {images.name}.")
    positions = positions.astype(int)
    return table.assign(
        image=f"{images.name}#" + positions.astype(str), digit=digits[positions].astype(str)
    )


def _file(folder: Folder, name: str) -> Path:
    if not (path := folder.find(name)):
        raise AuditError(f"{folder.root} has no file {name}.gz. Check dataset.root.")
    return path


MORPHOMNIST = MorphoMNIST(
    tables=tuple(f"{prefix}-morpho.csv" for prefix in PREFIXES.values()),
    signature=("index", "thickness", "intensity"),
    path_template="{image}",
    label="digit",
    attributes={"thickness": "thickness", "intensity": "intensity"},
    packed=True,
)
