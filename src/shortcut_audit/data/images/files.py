"""What became of each image file."""

import hashlib
import stat
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from PIL import Image

from shortcut_audit.core.errors import AuditError
from shortcut_audit.data.folder import FileRecord
from shortcut_audit.data.images.decoding import decode
from shortcut_audit.data.images.fitting import fit
from shortcut_audit.data.images.idx import MEMBER, read_idx
from shortcut_audit.data.images.picture import MAX_PIXELS, Picture, UnreadableError
from shortcut_audit.data.phantom.cases import case_at
from shortcut_audit.study.dataset import Pixels, Source

MISSING = "file is missing"
# The largest image in 16-bit colour with transparency.
MAX_BYTES = 8 * MAX_PIXELS


def state_of(path: str, source: Source) -> FileRecord:
    try:
        member = MEMBER.fullmatch(path)
        found = Path(source.root or "", member[1] if member else path).stat()
    except (OSError, ValueError):
        return FileRecord(path)
    is_file = stat.S_ISREG(found.st_mode)
    return FileRecord(path, found.st_size, found.st_mtime_ns) if is_file else FileRecord(path)


def decode_file(
    state: FileRecord, source: Source, settings: Pixels
) -> tuple[dict[str, Any], NDArray[np.uint8] | None]:
    """The file's row in the table of files, and its pixels unless that row has a `reason`."""
    row = {**state._asdict(), "bit_depth": 0, "channels": 0, "reason": None}
    try:
        if source.format == "phantom":
            picture = _simulate(state.path, source, settings)
        elif member := MEMBER.fullmatch(state.path):
            picture = _unpack(Path(source.root or "", member[1]), int(member[2]), settings)
        else:
            content = _content(state, source)
            row["sha256"] = hashlib.sha256(content).hexdigest()
            picture = decode(content, settings)
    except UnreadableError as error:
        return row | {"reason": str(error)}, None
    return row | {"bit_depth": picture.bit_depth, "channels": len(picture.pixels)}, picture.pixels


def require_readable(files: pd.DataFrame, allowed: float) -> str | None:
    """Stops if too many files failed. Otherwise says which did, if any."""
    failed = files[files["reason"].notna()]
    if failed.empty:
        return None
    causes = "\n".join(
        f"  {len(rows):,} x {reason}, such as {rows['path'].iloc[0]!r}"
        for reason, rows in failed.groupby("reason")
    )
    message = f"{len(failed):,} of {len(files):,} images cannot be used:\n{causes}"
    if len(failed) > allowed * len(files) or len(failed) == len(files):
        raise AuditError(
            f"{message}\nCheck dataset.root and the files; `shortcut-audit check` names their "
            f"rows. To go on without them, raise dataset.max_unreadable (now {allowed})."
        )
    return message


def _content(state: FileRecord, source: Source) -> bytes:
    if state.size < 0:
        raise UnreadableError(MISSING)
    if state.size > MAX_BYTES:
        raise UnreadableError(f"over the limit of {MAX_BYTES:,} bytes")
    try:
        return Path(source.root or "", state.path).read_bytes()
    except OSError as error:
        raise UnreadableError(f"cannot be opened: {error.strerror}") from error


def _unpack(file: Path, number: int, settings: Pixels) -> Picture:
    if not file.is_file() or number >= len(images := read_idx(file, 3)):
        raise UnreadableError(MISSING)
    return Picture(fit(Image.fromarray(images[number]), settings))


def _simulate(path: str, source: Source, settings: Pixels) -> Picture:
    from shortcut_audit.data.phantom.render import render  # SciPy is slow to import

    return Picture(fit(render(case_at(path, source.phantom.seed)), settings))
