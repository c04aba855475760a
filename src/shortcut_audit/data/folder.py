"""A dataset's root folder, and the record of which of its files a run has read."""

import hashlib
import os
from collections.abc import Collection, Iterable
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from shortcut_audit.core.errors import AuditError, listing
from shortcut_audit.core.files import sha256
from shortcut_audit.data.metadata.reading import read_metadata

IMAGE_SUFFIXES = frozenset(
    {".png", ".jpg", ".jpeg", ".jfif", ".tif", ".tiff", ".bmp", ".gif", ".webp", ".avif"}
    | {".jp2", ".j2k", ".pgm", ".ppm", ".pnm", ".dcm", ".dicom"}
)
# In a record, this path stands for the list of all image files under the root.
LISTING = "."


class FileRecord(NamedTuple):
    path: str
    size: int = -1
    mtime_ns: int = -1
    sha256: str = ""


def record_of(root: Path, path: str) -> FileRecord:
    try:
        stat = (root / path).stat()
        return FileRecord(path, stat.st_size, stat.st_mtime_ns, sha256(root / path))
    except (OSError, ValueError):
        return FileRecord(path)


def records_table(records: Iterable[FileRecord]) -> pd.DataFrame:
    return pd.DataFrame(list(records), columns=FileRecord._fields)


def require_folder(root: Path) -> None:
    if not root.is_dir():
        raise AuditError(
            f"The data folder {root.absolute()} does not exist. Set dataset.root to the folder "
            "with the images, or pass --config data_root=DIR."
        )


class Folder:
    def __init__(self, root: Path, encoding: str | None = None) -> None:
        require_folder(root)
        self.root = root
        self.encoding = encoding
        self._tables: list[FileRecord] = []

    def table(self, *names: str | Path, needed: Collection[str] = ()) -> pd.DataFrame:
        """Read the first of `names` that exists, zipped or not."""
        for name in (f"{name}{zipped}" for name in names for zipped in ("", ".gz")):
            if (self.root / name).is_file():
                self._tables.append(record_of(self.root, name))
                return read_metadata(self.root / name, needed, self.encoding)
        present = sorted(path.name for path in self.root.iterdir() if _may_be_table(path))
        raise AuditError(
            f"{self.root} has no table {' or '.join(repr(str(name)) for name in names)}. "
            f"Set dataset.metadata to its path within that folder. Found there: {listing(present)}."
        )

    @cached_property
    def images(self) -> list[str]:
        """Every image file below the root. Hidden files and folders are not data."""
        paths, visited = [], set()
        for folder, folders, files in os.walk(self.root, followlinks=True):
            real = os.path.realpath(folder)
            folders[:] = [] if real in visited else sorted(filter(_is_visible, folders))
            if real not in visited:
                prefix = f"{Path(folder).relative_to(self.root).as_posix()}/".removeprefix("./")
                paths += [prefix + name for name in files if _is_image(name)]
            visited.add(real)
        return sorted(paths)

    def listing(self) -> FileRecord:
        digest = hashlib.sha256(os.fsencode("\n".join(self.images))).hexdigest()
        return FileRecord(LISTING, len(self.images), sha256=digest)

    @property
    def records(self) -> list[FileRecord]:
        """The tables read so far, and the list of images if it was needed."""
        return [*self._tables, *([self.listing()] if "images" in vars(self) else [])]


def _is_visible(name: str) -> bool:
    return not name.startswith((".", "__", "@eaDir", "$RECYCLE"))


def _is_image(name: str) -> bool:
    return not name.startswith(".") and name[name.rfind(".") :].lower() in IMAGE_SUFFIXES


def _may_be_table(path: Path) -> bool:
    return path.suffix.lower() in {".csv", ".tsv", ".txt", ".gz", ".xlsx", ".parquet"}
