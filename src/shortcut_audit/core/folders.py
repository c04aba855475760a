"""Folders of results as mappings, so that a computation gets frames and arrays, and no path."""

from collections.abc import Callable, Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from shortcut_audit.core.predictions import read_predictions
from shortcut_audit.core.tables import read_table

T = TypeVar("T")
Arrays = Mapping[str, NDArray[Any]]
Frames = Mapping[str, pd.DataFrame]


class LazyFiles(Mapping[str, T]):
    """Keys are paths below the folder, without the suffix. A file is read when it is asked for."""

    def __init__(self, folder: Path, suffix: str, read: Callable[[Path], T]) -> None:
        self._read = read
        self._files = {
            file.relative_to(folder).as_posix().removesuffix(suffix): file
            for file in sorted(folder.rglob(f"[!.]*{suffix}"))
        }

    def __getitem__(self, name: str) -> T:
        return self._read(self._files[name])

    def __contains__(self, name: object) -> bool:
        return name in self._files

    def __iter__(self) -> Iterator[str]:
        return iter(self._files)

    def __len__(self) -> int:
        return len(self._files)


def arrays_in(folder: Path) -> Arrays:
    return LazyFiles(folder, ".npy", partial(np.load, mmap_mode="r"))


def tables_in(folder: Path) -> Frames:
    return LazyFiles(folder, ".parquet", read_table)


def predictions_in(folder: Path) -> Frames:
    return LazyFiles(folder, ".csv", read_predictions)
