"""The package's own files: where the workflow is, atomic writes, hashes and the format version."""

import errno
import glob
import hashlib
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from shortcut_audit.core.errors import AuditError

NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
FULL_DISK = (
    "The disk is full, or a quota is used up. No half-written file was kept. Make room and run "
    "again: finished jobs are not repeated."
)
FORMAT_VERSION = 1
FORMAT_KEY = "shortcut_audit.format"
_PACKAGE = Path(__file__).resolve().parents[1]
HOME = _PACKAGE / "bundled" if (_PACKAGE / "bundled").is_dir() else _PACKAGE.parents[1]
SNAKEFILE = HOME / "Snakefile"


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yield a scratch path that becomes `path` only if the block finishes."""
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(f".partial-{os.getpid()}-{path.name}")
    try:
        yield scratch
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)


def remove_partial(paths: Iterable[Path]) -> None:
    """Removes the scratch files that a killed job left beside its outputs."""
    for path in paths:
        for scratch in path.parent.glob(f".partial-*-{glob.escape(path.name)}"):
            if scratch.name.split("-", 2)[2] == path.name:
                scratch.unlink(missing_ok=True)


def is_full_disk(error: BaseException | None) -> bool:
    """Libraries wrap the system's error in their own, or keep only its text."""
    if error is None:
        return False
    is_mentioned = any(os.strerror(number) in str(error) for number in NO_ROOM)
    return is_mentioned or is_full_disk(error.__cause__ or error.__context__)


def write_text(text: str, path: Path) -> None:
    with atomic(path) as scratch:
        scratch.write_text(text, encoding="utf-8")


def sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def write_array(values: ArrayLike, path: Path) -> None:
    with atomic(path) as scratch, scratch.open("wb") as file:
        # Given a real file, NumPy writes past Python, and can miss that the disk is full.
        writer: Any = SimpleNamespace(write=file.write)
        np.save(writer, np.asarray(values))


def require_readable(version: int, path: Path) -> None:
    if version > FORMAT_VERSION:
        raise AuditError(
            f"{path} has format version {version}, and this release reads up to "
            f"{FORMAT_VERSION}. Upgrade shortcut-audit."
        )
