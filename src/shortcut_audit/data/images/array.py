"""Decodes all images into one memory-mapped array, in parallel shards that resume."""

import hashlib
import logging
import os
import shutil
from collections.abc import Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from shortcut_audit.core.errors import AuditError
from shortcut_audit.core.files import atomic
from shortcut_audit.core.progress import progress
from shortcut_audit.core.tables import read_table, write_table
from shortcut_audit.data.folder import FileRecord
from shortcut_audit.data.images.decoding import Picture, UnreadableError, decode, fit
from shortcut_audit.data.phantom.cases import case_at
from shortcut_audit.study.dataset import Pixels, Source

IMAGES_PER_SHARD = 256
log = logging.getLogger(__name__)


def open_images(path: Path) -> NDArray[np.uint8]:
    return np.load(path, mmap_mode="r")


def write_images(
    blocks: Iterator[NDArray[np.uint8]], shape: tuple[int, ...], destination: Path
) -> None:
    """Stream blocks of images into a .npy file, so that they are never all in memory."""
    with atomic(destination) as scratch, scratch.open("wb") as file:
        header = {"descr": "|u1", "fortran_order": False, "shape": shape}
        np.lib.format.write_array_header_1_0(file, header)
        for block in blocks:
            file.write(np.broadcast_to(block, (len(block), *shape[1:])).tobytes())


def build_array(
    paths: Sequence[str], source: Source, settings: Pixels, destination: Path, workers: int = 1
) -> pd.DataFrame:
    """Write the readable images in order. Returns a row a path: its file, or the `reason`."""
    shards = destination.with_name(f".shards-{destination.stem}")
    chunks = [paths[i : i + IMAGES_PER_SHARD] for i in range(0, len(paths), IMAGES_PER_SHARD)]
    work = partial(_shard, source=source, settings=settings, folder=shards)
    with ProcessPoolExecutor(workers) as pool:
        stems = list(progress(pool.map(work, chunks), len(chunks), "decoding shards"))
    files = pd.concat([read_table(s.with_suffix(".parquet")) for s in stems], ignore_index=True)
    _require_readable(files, settings.max_unreadable)
    readable = int(files["reason"].isna().sum())
    shape = (readable, int(files["channels"].max()), settings.image_size, settings.image_size)
    blocks = (np.load(stem.with_suffix(".npy")) for stem in stems)
    write_images((block for block in blocks if len(block)), shape, destination)
    shutil.rmtree(shards)
    return files


def _shard(paths: Sequence[str], source: Source, settings: Pixels, folder: Path) -> Path:
    """Decode `paths`, unless an interrupted run left the same files decoded in the same way."""
    states = [_state(path, source) for path in paths]
    key = repr(
        (states, source.root, source.phantom, settings.model_dump(exclude={"max_unreadable"}))
    )
    stem = folder / hashlib.sha256(key.encode()).hexdigest()
    if stem.with_suffix(".parquet").exists():
        return stem
    rows, images = [], []
    for state in states:
        row = {**state._asdict(), "bit_depth": 0, "channels": 0, "reason": None}
        try:
            if source.format == "phantom":
                picture = _simulate(state.path, source, settings)
            else:
                content = _content(state, source)
                row["sha256"] = hashlib.sha256(content).hexdigest()
                picture = decode(content, settings)
            row.update(bit_depth=picture.bit_depth, channels=len(picture.pixels))
            images.append(picture.pixels)
        except UnreadableError as error:
            row["reason"] = str(error)
        rows.append(row)
    with atomic(stem.with_suffix(".npy")) as scratch:
        np.save(scratch, np.array(np.broadcast_arrays(*images), dtype=np.uint8))
    write_table(pd.DataFrame(rows).astype({"reason": "str"}), stem.with_suffix(".parquet"))
    return stem


def _state(path: str, source: Source) -> FileRecord:
    try:
        stat = os.stat(os.path.join(source.root or "", path))  # noqa: PTH116, PTH118
    except (OSError, ValueError):
        return FileRecord(path)
    return FileRecord(path, stat.st_size, stat.st_mtime_ns)


def _content(state: FileRecord, source: Source) -> bytes:
    if state.size < 0:
        raise UnreadableError("file is missing")
    try:
        return Path(source.root or "", state.path).read_bytes()
    except OSError as error:
        raise UnreadableError(f"cannot be opened: {error.strerror}") from error


def _simulate(path: str, source: Source, settings: Pixels) -> Picture:
    from shortcut_audit.data.phantom.render import render  # SciPy is slow to import

    return Picture(fit(render(case_at(path, source.phantom.seed)), settings))


def _require_readable(files: pd.DataFrame, allowed: float) -> None:
    failed = files[files["reason"].notna()]
    if failed.empty:
        return
    causes = "\n".join(
        f"  {len(rows):,} x {reason}, such as {rows['path'].iloc[0]!r}"
        for reason, rows in failed.groupby("reason")
    )
    message = f"{len(failed):,} of {len(files):,} images cannot be used:\n{causes}"
    if len(failed) > allowed * len(files) or len(failed) == len(files):
        raise AuditError(
            f"{message}\nCheck dataset.root and the files. To go on without them, raise "
            f"dataset.max_unreadable (now {allowed})."
        )
    log.warning("%s", message)
