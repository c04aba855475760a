"""A dataset's root folder, and the record of which of its files a run has read."""

import hashlib
import os
import stat
from collections.abc import Collection, Iterable
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from shortcut_audit.core.errors import AuditError, listing
from shortcut_audit.core.files import sha256
from shortcut_audit.data.images.picture import IMAGE_SUFFIXES, NIFTI
from shortcut_audit.data.tables import TABLE_SUFFIXES
from shortcut_audit.data.tables.reading import read_metadata

# These kinds of file are not 2D images. They are recognised by their suffixes.
VOLUMES = {
    NIFTI: "a NIfTI volume",
    (".nrrd", ".nhdr"): "an NRRD volume",
    (".mha", ".mhd"): "a MetaImage volume",
    (".hdr", ".mgz", ".mnc"): "a volume",
    (".h5", ".hdf5"): "an HDF5 file",
    (".npy",): "a NumPy array",
    (".svs", ".ndpi", ".mrxs"): "a whole-slide image",
    (".mp4", ".avi", ".mov"): "a video",
}
READ_AS_VOLUMES = (
    "Save 2D images as PNG or TIFF. Volumes are read as NIfTI files or as folders of DICOM "
    "slices, which a study lists in its table with `dataset.volumes: true`"
)
# This joins the paths of a case's views. No cell of a table holds it.
BETWEEN_VIEWS = "\t"
SYSTEM_NAMES = (
    ".",
    "__MACOSX",
    "__pycache__",
    "@eaDir",
    "$RECYCLE",
    "~$",
    "lost+found",
    "DICOMDIR",
)
# A record whose path has this ending stands for the list of all image files below that folder.
LISTING = "./"


class FileRecord(NamedTuple):
    path: str
    size: int = -1
    mtime_ns: int = -1
    sha256: str = ""


def stat_of(root: Path, path: str) -> FileRecord:
    """Returns the record without a hash. What is absent has the size -1."""
    try:
        states = [file.stat() for file in _files_of(root, path)]
    except (OSError, ValueError):
        return FileRecord(path)
    if not (states and all(stat.S_ISREG(own.st_mode) for own in states)):
        return FileRecord(path)
    size, latest = sum(own.st_size for own in states), max(own.st_mtime_ns for own in states)
    return FileRecord(path, size, latest)


def record_of(root: Path, path: str) -> FileRecord:
    if (record := stat_of(root, path)).size < 0:
        return record
    try:
        first, *others = map(sha256, _files_of(root, path))
    except OSError:
        return FileRecord(path)
    joined = hashlib.sha256("".join([first, *others]).encode()).hexdigest()
    return record._replace(sha256=joined if others else first)


def files_in(folder: Path) -> list[Path]:
    found = (own for own in folder.iterdir() if not own.name.startswith(SYSTEM_NAMES))
    return sorted(filter(Path.is_file, found))


def _files_of(root: Path, path: str) -> list[Path]:
    """A case may have several views, and a view may be a folder of slices."""
    views = (root / own for own in path.split(BETWEEN_VIEWS))
    return [file for own in views for file in (files_in(own) if own.is_dir() else [own])]


def records_table(records: Iterable[FileRecord]) -> pd.DataFrame:
    return pd.DataFrame(list(records), columns=FileRecord._fields)


def require_folder(root: Path) -> None:
    if not root.is_dir():
        raise AuditError(
            f"The data folder {root.absolute()} does not exist. Set dataset.root to the folder "
            "with the images, or pass --config data_root=DIR."
        )


def suffix_of(name: str) -> str:
    dot = name.rfind(".")
    return name[dot:].lower() if dot > 0 else ""


class Folder:
    def __init__(self, root: Path, encoding: str | None = None, sheet: str | None = None) -> None:
        require_folder(root)
        self.root = root
        self._options = (encoding, sheet)
        self._tables: list[FileRecord] = []

    def find(self, *names: str | Path) -> Path | None:
        """The first of `names` that exists, zipped or not. A `*` stands for any letters."""
        for name in (f"{name}{zipped}" for name in names for zipped in ("", ".gz")):
            pattern = "*" in name and not Path(name).is_absolute()
            for path in sorted(self.root.glob(name)) if pattern else [self.root / name]:
                # An absent table is recorded too: it changes the rows when it turns up.
                recorded_path = path.relative_to(self.root).as_posix() if pattern else name
                self._tables.append(record_of(self.root, recorded_path))
                if path.is_file():
                    return path
        return None

    def optional_table(self, *names: str | Path, needed: Collection[str]) -> pd.DataFrame | None:
        path = self.find(*names)
        return read_metadata(path, needed, *self._options) if path else None

    def table(self, *names: str | Path, needed: Collection[str]) -> pd.DataFrame:
        pattern = names[0] if isinstance(names[0], Path) and "*" in str(names[0]) else None
        if pattern and not pattern.is_absolute() and len(list(self.root.glob(str(pattern)))) > 1:
            raise AuditError(f"Several tables fit {pattern}. List each in dataset.metadata.")
        if (table := self.optional_table(*names, needed=needed)) is None:
            raise AuditError(
                f"{self.root} has no table {' or '.join(repr(str(name)) for name in names)}. "
                "Check dataset.root, and dataset.metadata if the main table has another name. "
                f"Tables found there: {listing(self.tables)}."
            )
        return table

    @property
    def tables(self) -> list[str]:
        """The files that may be tables, in the root and in the folders directly below it."""
        paths = [path.relative_to(self.root) for p in ("*", "*/*") for path in self.root.glob(p)]
        return [
            path.as_posix()
            for path in sorted(paths, key=lambda path: (len(path.parts), path))
            if suffix_of(path.name.removesuffix(".gz")) in TABLE_SUFFIXES
            and not any(part.startswith(SYSTEM_NAMES) for part in path.parts)
        ]

    @cached_property
    def images(self) -> list[str]:
        """Every image file below the root. What a system or an editor leaves is not data."""
        paths, visited, root = [], set(), f"{self.root}/"
        for folder, folders, files in os.walk(root, followlinks=True):
            status = os.stat(folder)  # noqa: PTH116 (pathlib would double the time)
            if (identity := (status.st_dev, status.st_ino or folder)) in visited:
                folders.clear()
                continue
            visited.add(identity)
            folders[:] = sorted(name for name in folders if not name.startswith(SYSTEM_NAMES))
            prefix = f"{folder.removeprefix(root)}/".lstrip("/")
            paths += [prefix + name for name in files if _is_image(folder, name)]
        if undecodable := [path for path in paths if not path.isascii() and not _is_text(path)]:
            raise AuditError(
                f"The file names {listing(undecodable, 5)} are not UTF-8. Rename the files."
            )
        return sorted(paths)

    def listing(self) -> FileRecord:
        digest = hashlib.sha256("\n".join(self.images).encode()).hexdigest()
        return FileRecord(LISTING, len(self.images), sha256=digest)

    @property
    def records(self) -> list[FileRecord]:
        """The tables looked for so far, and the list of images if it was needed."""
        return [*self._tables, *([self.listing()] if "images" in vars(self) else [])]


def _is_text(path: str) -> bool:
    return path.encode(errors="replace").decode() == path


def _is_image(folder: str, name: str) -> bool:
    if name.startswith(SYSTEM_NAMES):
        return False
    if (suffix := suffix_of(name)) and not suffix[1:].isdigit():
        return suffix in IMAGE_SUFFIXES
    # Scanners name DICOM files IM0001 or 1.2.840.1.
    path = Path(folder, name)
    if not (path.is_file() and os.access(path, os.R_OK)):
        return False
    with path.open("rb") as file:
        return file.read(132)[128:] == b"DICM"
