"""The rows of a NumPy archive, such as MedMNIST's: arrays of images, and others beside them."""

import re
import zipfile
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from shortcut_audit.core.errors import AuditError
from shortcut_audit.data.images.containers import member_names
from shortcut_audit.data.tables.lines import Line, as_text, numbered

SPLIT = re.compile(r"(?i)(?:^|_)(train|validation|valid|val|test)(?:_|$|(?-i:(?=[A-Z])))")


def npz_lines(path: Path) -> Iterator[Line]:
    """`train_images` gives the column `image`, in the rows whose `split` is `train`."""
    splits: dict[str, dict[str, list[str]]] = defaultdict(dict)
    try:
        with np.load(path) as arrays:
            for key in arrays.files:
                name = re.sub("^(image|label)s$", r"\1", SPLIT.sub("", key))
                split = match[1] if (match := SPLIT.search(key)) else ""
                splits[split] |= _columns(path, arrays, key, name)
        parts = [_table(columns, split) for split, columns in splits.items()]
        table = pd.concat(parts).fillna("")
    except (ValueError, zipfile.BadZipFile) as error:
        raise AuditError(
            f"{path} is no archive of plain NumPy arrays with a row for each image ({error}). "
            "Save the images and the labels alone, with numpy.savez."
        ) from error
    return numbered(list(table.columns), table.to_numpy().tolist())


def _table(columns: dict[str, list[str]], split: str) -> pd.DataFrame:
    """Shorter arrays, such as the names of the classes, describe no image."""
    count = max(map(len, columns.values()), default=0)
    table = pd.DataFrame({name: cells for name, cells in columns.items() if len(cells) == count})
    return table.assign(split=split) if split else table


def _columns(path: Path, arrays: np.lib.npyio.NpzFile, key: str, name: str) -> dict[str, list[str]]:
    with arrays.zip.open(f"{key}.npy") as file:  # type: ignore[union-attr]
        np.lib.format.read_magic(file)
        shape, _, _ = np.lib.format.read_array_header_1_0(file)
    if len(shape) > 4 or (len(shape) == 4 and not {shape[1], shape[3]} & {1, 3, 4}):
        raise AuditError(f"{path} holds volumes in {key!r}. Save a grey or RGB slice of each.")
    if len(shape) > 2:
        return {name: member_names(path, key, shape[0])}
    values = arrays[key].reshape(shape[0], -1).T.tolist() if shape and shape[0] else []
    names = [name] if len(values) == 1 else [f"{name}_{n}" for n in range(len(values))]
    return {column: list(map(as_text, cells)) for column, cells in zip(names, values, strict=True)}
