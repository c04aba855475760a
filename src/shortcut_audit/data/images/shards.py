"""Decodes all images into the array, in parallel shards that resume."""

import hashlib
import logging
import shutil
from collections.abc import Iterator, Sequence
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
from shortcut_audit.core.progress import progress
from shortcut_audit.core.tables import read_table, write_table
from shortcut_audit.data.images.array import write_images
from shortcut_audit.data.images.depth import depth_warning, settled
from shortcut_audit.data.images.files import decode_file, require_readable, state_of
from shortcut_audit.study.dataset import Pixels, Source

FEWEST_SHARDS = 64
IMAGES_PER_SHARD = (8, 256)
PIXELS_PER_SHARD = 256 * 256**2
log = logging.getLogger(__name__)


def build_array(
    paths: Sequence[str], source: Source, settings: Pixels, destination: Path, workers: int = 1
) -> pd.DataFrame:
    """Write the readable images in order. Returns a row a path: its file, or the `reason`."""
    shards = destination.with_name(f".shards-{destination.stem}")
    # Independent of the number of workers, so that a run resumes on any machine.
    fitting = min(len(paths) // FEWEST_SHARDS, PIXELS_PER_SHARD // settings.image_size**2)
    size = int(np.clip(fitting, *IMAGES_PER_SHARD))
    chunks = [paths[first : first + size] for first in range(0, len(paths), size)]
    work = partial(_shard, source=source, settings=settings, folder=shards)
    try:
        with ProcessPoolExecutor(workers) as pool:
            stems = list(progress(pool.map(work, chunks), len(chunks), "decoding shards"))
    except BrokenProcessPool as error:
        raise AuditError(
            "A decoding process was killed, most likely for memory. Run again with fewer cores: "
            "the shards that were finished are kept."
        ) from error
    files = pd.concat([read_table(s.with_suffix(".parquet")) for s in stems], ignore_index=True)
    if message := require_readable(files, settings.max_unreadable):
        log.warning("%s", message)
    depths = files["bit_depth"].map(settled(files["bit_depth"].value_counts().to_dict()))
    if message := depth_warning(depths):
        log.warning("%s", message)
    dark = (depths > files["bit_depth"])[files["reason"].isna()].to_numpy()
    shape = (len(dark), int(files["channels"].max()), settings.image_size, settings.image_size)
    write_images(_blocks(stems, dark), shape, destination)
    shutil.rmtree(shards)
    return files.assign(bit_depth=depths)


def decoded(paths: Sequence[str], source: Source, settings: Pixels) -> NDArray[np.uint8]:
    """A few of the study's images, in memory. None may be left out."""
    with TemporaryDirectory() as folder:
        strict = settings.model_copy(update={"max_unreadable": 0})
        build_array(paths, source, strict, file := Path(folder, "images.npy"))
        return np.load(file)


def _blocks(stems: Sequence[Path], dark: NDArray[np.bool_]) -> Iterator[NDArray[np.uint8]]:
    for stem in stems:
        block = np.load(stem.with_suffix(".npy"))
        rows, dark = np.split(dark, [len(block)])
        if len(block):
            block[rows] = np.round(block[rows] / 4)
            yield block


def _shard(paths: Sequence[str], source: Source, settings: Pixels, folder: Path) -> Path:
    """Decode `paths`, unless an interrupted run left the same files decoded in the same way."""
    states = [state_of(path, source) for path in paths]
    key = (states, source.root, source.phantom, settings.model_dump(exclude={"max_unreadable"}))
    stem = folder / hashlib.sha256(repr(key).encode()).hexdigest()
    # Failures are tried again: the user may have installed a codec since.
    if stem.with_suffix(".parquet").exists():
        reasons = read_table(stem.with_suffix(".parquet"))["reason"]
        if not reasons.str.contains("install|cannot be opened").any():
            return stem
    rows, pictures = zip(*(decode_file(state, source, settings) for state in states), strict=True)
    images = [pixels for pixels in pictures if pixels is not None]
    write_array(np.array(np.broadcast_arrays(*images), dtype=np.uint8), stem.with_suffix(".npy"))
    write_table(pd.DataFrame(list(rows)).astype({"reason": "str"}), stem.with_suffix(".parquet"))
    return stem
