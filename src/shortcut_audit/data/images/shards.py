"""Decodes all images into the array, in parallel shards that resume."""

import hashlib
import logging
import shutil
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from shortcut_audit.core.errors import AuditError
from shortcut_audit.core.files import write_array
from shortcut_audit.core.tables import read_table, write_table
from shortcut_audit.core.workspace import progress
from shortcut_audit.data.config.dataset import Pixels, Source
from shortcut_audit.data.images.array import write_images
from shortcut_audit.data.images.depth import Scale
from shortcut_audit.data.images.files import (
    decode_file,
    files_table,
    require_readable,
    state_of,
    with_shared_scales,
)

MIN_SHARDS = 64
IMAGES_PER_SHARD = (8, 256)
PIXELS_PER_SHARD = 256 * 256**2
log = logging.getLogger(__name__)


def build_array(
    paths: Sequence[str], source: Source, settings: Pixels, destination: Path, workers: int = 1
) -> pd.DataFrame:
    """Writes the readable images in order.

    Returns one row per path, which describes the file or gives the `reason` why it is unreadable.
    """
    shards = destination.with_name(f".shards-{destination.stem}")
    decoding = partial(_decode_all, paths, source, settings, shards, workers)
    stems, files = decoding([None] * len(paths))
    # Each deep image was scaled as if it were the only one.
    own, shared = _scales_in(files), _scales_in(with_shared_scales(files, settings))
    if any(rescales := [None if new == old else new for old, new in zip(own, shared, strict=True)]):
        stems, files = decoding(rescales)
    if failures := require_readable(files, settings.max_unreadable):
        log.warning("%s", failures)
    count, side = int(files["reason"].isna().sum()), settings.image_size
    blocks = filter(len, (np.load(stem.with_suffix(".npy")) for stem in stems))
    write_images(blocks, (count, int(files["channels"].max()), side, side), destination)
    shutil.rmtree(shards)
    return files


def decoded(paths: Sequence[str], source: Source, settings: Pixels) -> NDArray[np.uint8]:
    """Decodes a few of the study's images into memory. Raises if any is unreadable."""
    with TemporaryDirectory() as folder:
        strict = settings.model_copy(update={"max_unreadable": 0})
        build_array(paths, source, strict, file := Path(folder, "images.npy"))
        return np.load(file)


def _scales_in(files: pd.DataFrame) -> list[Scale | None]:
    scales = map(Scale, files["black"], files["white"])
    return [None if np.isnan(scale.white) else scale for scale in scales]


def _decode_all(
    paths: Sequence[str],
    source: Source,
    settings: Pixels,
    folder: Path,
    workers: int,
    scales: Sequence[Scale | None],
) -> tuple[list[Path], pd.DataFrame]:
    # The shard size does not depend on the number of workers, so that a run resumes on any machine.
    fitting = min(len(paths) // MIN_SHARDS, PIXELS_PER_SHARD // settings.image_size**2)
    size = int(np.clip(fitting, *IMAGES_PER_SHARD))
    chunks = [
        [items[n : n + size] for n in range(0, len(paths), size)] for items in (paths, scales)
    ]
    work = partial(_decode_shard, source, settings, folder)
    try:
        with ProcessPoolExecutor(workers) as pool:
            stems = list(progress(pool.map(work, *chunks), len(chunks[0]), "decoding shards"))
    except BrokenProcessPool as error:
        raise AuditError(
            "A decoding process was killed, most likely for memory. Run again with fewer cores: "
            "the shards that were finished are kept."
        ) from error
    tables = [read_table(stem.with_suffix(".parquet")) for stem in stems]
    return stems, pd.concat(tables, ignore_index=True)


def _decode_shard(
    source: Source,
    settings: Pixels,
    folder: Path,
    paths: Sequence[str],
    scales: Sequence[Scale | None],
) -> Path:
    """Decode `paths`, unless an interrupted run left the same files decoded in the same way."""
    states = [state_of(path, source) for path in paths]
    options = source.root, source.phantom, settings.model_dump(exclude={"max_unreadable"})
    key = states, scales, options
    stem = folder / hashlib.sha256(repr(key).encode()).hexdigest()
    # Failures are tried again: the user may have installed a codec since.
    if stem.with_suffix(".parquet").exists():
        reasons = read_table(stem.with_suffix(".parquet"))["reason"]
        if not reasons.str.contains("install|cannot be opened").any():
            return stem
    files = zip(states, scales, strict=True)
    rows, pictures = zip(
        *(decode_file(state, source, settings, scale) for state, scale in files), strict=True
    )
    images = [pixels for pixels in pictures if pixels is not None]
    write_array(np.array(np.broadcast_arrays(*images), dtype=np.uint8), stem.with_suffix(".npy"))
    write_table(files_table(rows), stem.with_suffix(".parquet"))
    return stem
