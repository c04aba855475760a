"""Saves and loads values by their types, so that a computation gets frames and arrays, and no path.

| Type | On disk |
|---|---|
| `pd.DataFrame` | A Parquet file. Several files are loaded as one table. |
| `PredictionTable` | A CSV file |
| `NDArray` | A .npy file, which is mapped into memory |
| `str` | A text file |
| `Mapping[str, T]` | A folder with an entry for each key, which is read when it is asked for |
| A dataclass | A folder with an entry for each field |
| Any other, such as `Settings` or a list | A JSON file |

The parts of a mapping or a dataclass may also lie apart. Its location then maps each key or field
to that part's location.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import fields, is_dataclass
from functools import partial
from pathlib import Path
from types import NoneType, UnionType
from typing import Annotated, Any, Self, TypeVar, Union, get_args, get_origin, get_type_hints

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pydantic import TypeAdapter

from shortcut_audit.core.files import write_array, write_text
from shortcut_audit.core.predictions import read_predictions, write_predictions
from shortcut_audit.core.tables import read_table, write_table

T = TypeVar("T")
PredictionTable = Annotated[pd.DataFrame, ".csv"]
Arrays = Mapping[str, NDArray[Any]]
Frames = Mapping[str, pd.DataFrame]
PredictionTables = Mapping[str, PredictionTable]


class Stored:
    """A dataclass that saves and loads itself."""

    def save(self, folder: Path) -> None:
        save(type(self), self, folder)

    @classmethod
    def load(cls, folder: Path) -> Self:
        return load(cls, folder)


class Lazy(Mapping[str, T]):
    """A mapping that calls a key's function each time that the key is asked for."""

    def __init__(self, functions: Mapping[str, Callable[[], T]]) -> None:
        self._functions = functions

    @classmethod
    def of(cls, function: Callable[[str], T], names: Iterable[str]) -> Self:
        return cls({name: partial(function, name) for name in names})

    def __getitem__(self, name: str) -> T:
        return self._functions[name]()

    def __contains__(self, name: object) -> bool:
        return name in self._functions

    def __iter__(self) -> Iterator[str]:
        return iter(self._functions)

    def __len__(self) -> int:
        return len(self._functions)


def save(kind: Any, value: Any, path: Path) -> None:
    """Saves a value of the type `kind`. A field whose value is None gets no file."""
    kind = _required(kind)
    if isinstance(value, pd.DataFrame):
        (write_predictions if path.suffix == ".csv" else write_table)(value, path)
    elif isinstance(value, np.ndarray):
        write_array(value, path)
    elif isinstance(value, str):
        write_text(value, path)
    elif not (is_dataclass(value) or isinstance(value, Mapping)):
        write_text(TypeAdapter(kind).dump_json(value, indent=2).decode() + "\n", path)
    else:
        path.mkdir(parents=True, exist_ok=True)
        for name, (part_kind, part) in parts_of(kind, value).items():
            if part is not None:
                save(part_kind, part, path / f"{name}{_suffix(part_kind)}")


def parts_of(kind: Any, value: Any) -> Mapping[str, tuple[Any, Any]]:
    """Returns the type and the value of each field or key. Other values have no parts."""
    if is_dataclass(value):
        hints = _hints(type(value))
        return {f.name: (hints[f.name], getattr(value, f.name)) for f in fields(value)}
    if isinstance(value, Mapping):
        return Lazy.of(lambda name: (get_args(kind)[1], value[name]), value)
    return {}


def load(kind: Any, location: Any) -> Any:
    """Loads a value of the type `kind`. What is no path in `location` is a plain setting."""
    required, container = _required(kind), get_origin(_required(kind))
    if is_dataclass(required) and isinstance(location, Mapping):
        builder: Any = getattr(required, "from_files", required)
        return call(builder, location)
    if container in (Mapping, dict) and isinstance(location, Mapping) and _are_files(location):
        return {name: load(get_args(required)[1], part) for name, part in location.items()}
    if container in (Sequence, list) and isinstance(location, list) and _are_files(location):
        return [load(get_args(required)[0], part) for part in location]
    if isinstance(location, Path):
        return _read(required, location)
    if not (isinstance(location, list) and location and _are_files(location)):
        return TypeAdapter(kind).validate_python(location)
    parts = [_read(required, path) for path in location]
    return parts[0] if len(parts) == 1 else pd.concat(parts, ignore_index=True)


def call(function: Callable[..., T], locations: Mapping[str, Any]) -> T:
    """Calls the function, with each argument loaded as the type of its parameter."""
    hints = _hints(function)
    return function(**{name: load(hints[name], place) for name, place in locations.items()})


def _read(kind: Any, path: Path) -> Any:
    if kind is Path:
        return path
    if kind is str:
        return path.read_text(encoding="utf-8")
    if hasattr(kind, "from_path"):
        return kind.from_path(path)
    if is_dataclass(kind):
        hints = _hints(kind)
        files = {f.name: path / f"{f.name}{_suffix(hints[f.name])}" for f in fields(kind)}
        return load(kind, {name: file for name, file in files.items() if file.exists()})
    if get_origin(kind) in (Mapping, dict):
        return _folder(get_args(kind)[1], path)
    if path.suffix == ".json":
        return TypeAdapter(kind).validate_json(path.read_bytes())
    if path.suffix == ".npy":
        return np.load(path, mmap_mode="r")
    return read_predictions(path) if path.suffix == ".csv" else read_table(path)


def _folder(kind: Any, folder: Path) -> Mapping[str, Any]:
    """The keys are the paths below the folder, without their suffix."""
    suffix = _suffix(kind)
    files = sorted(folder.rglob(f"[!.]*{suffix}") if suffix else folder.glob("[!.]*/"))
    names = (file.relative_to(folder).as_posix().removesuffix(suffix) for file in files)
    return Lazy({name: partial(_read, kind, file) for name, file in zip(names, files, strict=True)})


def _suffix(kind: Any) -> str:
    kind = _required(kind)
    if kind == PredictionTable:
        return ".csv"
    if kind is pd.DataFrame:
        return ".parquet"
    if (get_origin(kind) or kind) in (np.ndarray, NDArray):
        return ".npy"
    return "" if is_dataclass(kind) or get_origin(kind) in (Mapping, dict) else ".json"


def _required(kind: Any) -> Any:
    """Returns `T` for `T | None`."""
    if get_origin(kind) not in (Union, UnionType):
        return kind
    others = [option for option in get_args(kind) if option is not NoneType]
    return others[0] if len(others) == 1 else kind


def _are_files(location: Any) -> bool:
    """Whether a location holds nothing but paths."""
    if isinstance(location, Mapping | list):
        return all(
            map(_are_files, location.values() if isinstance(location, Mapping) else location)
        )
    return isinstance(location, Path)


def _hints(owner: Any) -> dict[str, Any]:
    return get_type_hints(owner, include_extras=True)


def arrays_in(folder: Path) -> Arrays:
    return load(Arrays, folder)


def tables_in(folder: Path) -> Frames:
    return load(Frames, folder)


def predictions_in(folder: Path) -> Frames:
    return load(PredictionTables, folder)
