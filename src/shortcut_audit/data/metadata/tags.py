"""DICOM tags as further columns, named like `dicom:Manufacturer`."""

import warnings
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import pandas as pd

from shortcut_audit.core.errors import AuditError, suggestion
from shortcut_audit.core.workspace import progress

PREFIX = "dicom:"
FILES_PER_TASK = 200


def is_tag(name: str | None) -> bool:
    return (name or "").lower().startswith(PREFIX)


def tag_number(name: str) -> int:
    """Looks up a tag by its keyword in any letter case, or by eight hexadecimal digits."""
    from pydicom.datadict import keyword_dict

    word = "".join(filter(str.isalnum, name[len(PREFIX) :])).lower()
    for keyword, number in keyword_dict.items():
        if word and keyword.lower() == word:
            return number
    if len(word) == 8 and not word.strip("0123456789abcdef"):
        return int(word, 16)
    raise AuditError(f"{name!r} names no DICOM tag.{suggestion(word, keyword_dict)}")


def read_tags(root: Path, paths: pd.Series, tags: dict[str, int], workers: int) -> pd.DataFrame:
    """Returns a column for each tag that some file has."""
    read = partial(_values, root=root, tags=list(tags.values()))
    with ProcessPoolExecutor(workers) as pool:
        values = pool.map(read, paths.tolist(), chunksize=FILES_PER_TASK)
        rows = list(progress(values, len(paths), "reading DICOM headers"))
    table = pd.DataFrame(rows, paths.index, list(tags), dtype="str")
    return table.loc[:, (table != "").any()]


def _values(path: str, root: Path, tags: list[int]) -> list[str]:
    from shortcut_audit.data.images.dicom import header_of

    try:
        with warnings.catch_warnings(action="ignore"):
            header = header_of(root / path, tags)
            return [_text(header[tag].value) if tag in header else "" for tag in tags]
    except Exception:  # Decoding meets the same file, and lists it with its reason.
        return [""] * len(tags)


def _text(value: object) -> str:
    if isinstance(value, bytes):
        return value.decode(errors="replace").strip(" \0")
    if isinstance(value, Sequence) and not isinstance(value, str):
        return "\\".join(map(_text, value))
    return "" if value is None else str(value).strip()
