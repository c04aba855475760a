"""Notices changes to the dataset's files, which are too many to be inputs of a rule."""

import hashlib
from collections.abc import Iterator
from pathlib import Path

from shortcut_audit.core.files import write_text
from shortcut_audit.core.tables import read_table
from shortcut_audit.data.folder import LISTING, FileRecord, Folder, record_of, stat_of


class DatasetWatch:
    """`revision` changes when the content of a file that the last run read has changed."""

    def __init__(self, root: Path | None, records: Path, look: bool = True) -> None:
        self._file = records / "revision.txt"
        self.revision = self._file.read_text(encoding="utf-8") if self._file.is_file() else ""
        if root and look and (change := next(_changes(root, records), None)):
            self.revision = hashlib.sha256(repr((self.revision, change)).encode()).hexdigest()

    def remember(self) -> None:
        """Saves the revision. Call this once the run starts: a dry run must leave no trace."""
        if self.revision:
            write_text(self.revision, self._file)


def _changes(root: Path, records: Path) -> Iterator[FileRecord]:
    for table in (records / "tables.parquet", records / "files.parquet"):
        if table.is_file():
            files = read_table(table)
            # A study that does without images lists their paths, but has not looked at them.
            files = files.query("size >= 0 or reason.notna()") if "reason" in files else files
            recorded = files[list(FileRecord._fields)]
            for before in map(FileRecord._make, recorded.itertuples(index=False)):
                if (now := _current(root, before, table.stem == "files")).sha256 != before.sha256:
                    yield now


def _current(root: Path, before: FileRecord, trust_times: bool) -> FileRecord:
    """Returns the file's record as it is now.

    Images are too many to hash at each start, so their times are trusted. Tables are hashed.
    """
    if before.path.endswith(LISTING):
        folder = root / before.path
        return Folder(folder).listing() if folder.is_dir() else FileRecord(before.path)
    untouched = trust_times and stat_of(root, before.path) == before._replace(sha256="")
    return before if untouched and before.sha256 else record_of(root, before.path)


def folder_state(name: str) -> list[tuple[str, int, int]]:
    """Lists the name, size and time of each file in a model's folder.

    The folder can be too large to hash at each start. A name on the hub gives an empty list.
    """
    files = sorted(path for path in Path(name).expanduser().glob("*") if path.is_file())
    return [(path.name, path.stat().st_size, path.stat().st_mtime_ns) for path in files]


def has_new_revision(name: str, note: Path) -> bool:
    """Whether the hub's cache has moved on from the snapshot that the note names."""
    snapshot = Path(note.read_text("utf-8")) if note.is_file() else Path()
    newest = snapshot.parent.parent / "refs" / "main"
    is_cached = not Path(name).expanduser().is_dir() and snapshot.name and newest.is_file()
    return bool(is_cached) and newest.read_text("utf-8").strip() != snapshot.name
