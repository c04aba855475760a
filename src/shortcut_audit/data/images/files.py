"""Decodes a dataset's files, in parallel shards that resume, and records what became of each."""

import hashlib
import logging
import shutil
import zipfile
import zlib
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from PIL import Image

from shortcut_audit.core.errors import AuditError
from shortcut_audit.core.files import write_array
from shortcut_audit.core.tables import read_table, write_table
from shortcut_audit.core.workspace import progress
from shortcut_audit.data.config.dataset import FACTS, Pixels, Source
from shortcut_audit.data.folder import (
    BETWEEN_VIEWS,
    READ_AS_VOLUMES,
    VOLUMES,
    FileRecord,
    record_of,
    stat_of,
)
from shortcut_audit.data.images.array import write_images
from shortcut_audit.data.images.containers import MEMBER, file_of, unpacked
from shortcut_audit.data.images.decoding import decode, in_srgb
from shortcut_audit.data.images.deep import Deep
from shortcut_audit.data.images.depth import Scale, Span, settled
from shortcut_audit.data.images.fitting import HEADROOM, cleaned, fit, squared
from shortcut_audit.data.images.headers import BURNT_IN, header_facts
from shortcut_audit.data.images.picture import DAMAGED, MAX_PIXELS, UnreadableError
from shortcut_audit.data.images.tiles import tiled
from shortcut_audit.data.images.volumes import Volume, read_volume
from shortcut_audit.data.phantom.cases import case_at

# The paths of some images, each with its scale if that is known.
Shard = list[tuple[str, Scale | None]]
Content = bytes | NDArray[np.number] | Image.Image
MISSING = "file is missing"
# This is the size of the largest allowed image, in 16-bit colour with transparency.
MAX_BYTES = 8 * MAX_PIXELS
AMOUNTS = ["width", "height", "volume-thickness", "volume-range"]
TEXTS = ["kind", "reason", *(n for n in FACTS if n not in ("file-size", "file-shape", *AMOUNTS))]
TEXTS += [BURNT_IN]
# A file's row before it is decoded. Only a deep image gets a span and a scale.
UNKNOWN = {
    "channels": 0,
    "bits": 0,
    **dict.fromkeys(["aspect", *AMOUNTS, "low", "high", *Scale._fields], np.nan),
    **dict.fromkeys(TEXTS),
}
# So many shards keep all workers busy, and lose little work when a run is killed.
MIN_SHARDS = 64
IMAGES_PER_SHARD = (8, 256)
# A worker holds one shard in memory.
PIXELS_PER_SHARD = 256 * 256**2
log = logging.getLogger(__name__)


def state_of(path: str, source: Source) -> FileRecord:
    return stat_of(source.root or Path(), file_of(path))._replace(path=path)


def decode_file(
    state: FileRecord, source: Source, settings: Pixels, scale: Scale | None = None
) -> tuple[dict[str, Any], NDArray[np.uint8] | None]:
    """The file's row in the table of files, and its pixels unless that row has a `reason`.

    Without a `scale`, a deep image is scaled as if it were the only one.
    """
    if BETWEEN_VIEWS in state.path:
        return _decode_views(state, source, settings, scale)
    row: dict[str, Any] = {**state._asdict(), **UNKNOWN}
    side = None if settings.largest_region or settings.window else HEADROOM * settings.image_size
    try:
        if source.volumes and state.size >= 0:
            volume = read_volume(Path(source.root or "", state.path))
            row |= volume.description | {"sha256": _digest(state, source), "channels": 1}
            return row, slice_of(volume, settings)
        content = _content(state, source)
        image = _opened(content, settings.bit_depth, side)
        if isinstance(content, bytes):
            # A hash of the content is the file's only if the file holds no other image.
            is_alone = file_of(state.path) == state.path
            row["sha256"] = hashlib.sha256(content).hexdigest() if is_alone else ""
            row |= header_facts(content)
        if isinstance(image, Deep):
            scale = scale or settled([image.span], settings.bit_depth)[0]
            row, image = row | image.span._asdict() | scale._asdict(), image.shown(scale)
        pixels = fit(in_srgb(image), settings)
    except UnreadableError as error:
        # Without its hash, the file would seem to have changed at each start.
        return row | {"sha256": _digest(state, source), "reason": str(error)}, None
    aspect = 1 if settings.window else image.width / image.height
    return row | {"channels": len(pixels), "aspect": aspect}, pixels


def slice_of(volume: Volume, settings: Pixels) -> NDArray[np.uint8]:
    """The middle slice stands for a volume, since no label or finding has a say in that choice."""
    if not volume.window.black < volume.window.white:
        raise UnreadableError("constant image")
    return np.asarray(squared(volume.picture(volume.slices(1)[0]), settings))[None]


def _decode_views(
    state: FileRecord, source: Source, settings: Pixels, scale: Scale | None
) -> tuple[dict[str, Any], NDArray[np.uint8] | None]:
    """The first view's facts stand for the case, and its deep views share one scale."""
    states = (state_of(path, source) for path in state.path.split(BETWEEN_VIEWS))
    rows, views = zip(*(decode_file(own, source, settings, scale) for own in states), strict=True)
    row = rows[0] | state._asdict() | {"sha256": _digest(state, source)}
    row[BURNT_IN] = next(filter(None, (own[BURNT_IN] for own in rows)), None)
    if reasons := [own["reason"] for own in rows if own["reason"]]:
        return row | {"reason": reasons[0]}, None
    if deep := [own for own in rows if own["kind"]]:
        row |= {key: deep[0][key] for key in (*Span._fields, *Scale._fields)}
        row |= {"low": min(own["low"] for own in deep), "high": max(own["high"] for own in deep)}
    if len({(own["black"], own["white"]) for own in deep}) > 1:
        row |= dict.fromkeys(Scale._fields, np.nan)  # They are decoded again.
    return row | {"channels": max(map(len, views))}, tiled(views)


def _digest(state: FileRecord, source: Source) -> str:
    return record_of(source.root or Path(), state.path).sha256


def files_table(rows: Iterable[dict[str, Any]]) -> pd.DataFrame:
    return pd.DataFrame(list(rows)).astype(dict.fromkeys(TEXTS, "str"))


def with_shared_scales(files: pd.DataFrame, settings: Pixels) -> pd.DataFrame:
    deep = files[files["kind"].notna() & files["reason"].isna()]
    spans = list(map(Span._make, deep[list(Span._fields)].itertuples(index=False)))
    scales = pd.DataFrame(settled(spans, settings.bit_depth), deep.index, Scale._fields, float)
    return files.assign(**scales)


@dataclass(frozen=True)
class Pictures:
    """The samples' pictures at their own size, for a model that prepares them in its own way.

    Like the loaders that such a model was trained with, it applies no colour profile.
    """

    # The table of files, with a row for each sample.
    files: pd.DataFrame
    source: Source
    settings: Pixels

    @classmethod
    def read(cls, files: Path, source: Source, settings: Pixels) -> "Pictures":
        return cls(read_table(files).query("reason.isna()"), source, settings)

    def view(self, number: int) -> "Pictures":
        paths = self.files["path"].str.split(BETWEEN_VIEWS).str[number]
        return replace(self, files=self.files.assign(path=paths))

    def __getitem__(self, row: int) -> Image.Image:
        file = self.files.iloc[row]
        try:
            image = _opened(_content(state_of(file["path"], self.source), self.source), None, None)
        except UnreadableError as error:
            raise AuditError(f"{file['path']}: {error}. Run the study again.") from error
        if isinstance(image, Deep):
            image = image.shown(Scale(file["black"], file["white"]))
        return cleaned(image, self.settings)


def require_readable(files: pd.DataFrame, max_unreadable: float) -> str | None:
    """Raises if too many files failed. Otherwise returns a message that names any failures."""
    failed = files[files["reason"].notna()]
    if failed.empty:
        return None
    causes = "\n".join(
        f"  {len(rows):,} x {reason}, such as {rows['path'].iloc[0]!r}"
        for reason, rows in failed.groupby("reason")
    )
    message = f"{len(failed):,} of {len(files):,} images cannot be used:\n{causes}"
    if len(failed) > max_unreadable * len(files) or len(failed) == len(files):
        raise AuditError(
            f"{message}\nCheck dataset.root and the files; `shortcut-audit check` names their "
            f"rows. To go on without them, raise dataset.max_unreadable (now {max_unreadable})."
        )
    return message


def _opened(content: Content, bit_depth: int | None, side: int | None) -> Image.Image | Deep:
    if isinstance(content, Image.Image):
        return content
    if isinstance(content, bytes):
        return decode(content, bit_depth, side)
    if content.dtype == np.uint8 and np.squeeze(content).shape[2:] in ((), (3,)):
        return Image.fromarray(np.squeeze(content))
    return Deep.of(content, bit_depth)


def _content(state: FileRecord, source: Source) -> Content:
    if source.format == "phantom":
        from shortcut_audit.data.phantom.render import render  # SciPy is slow to import

        return render(case_at(state.path, source.phantom.seed))
    if kinds := [kind for ending, kind in VOLUMES.items() if state.path.lower().endswith(ending)]:
        raise UnreadableError(f"{kinds[0]}, which is no 2D image. {READ_AS_VOLUMES}")
    if state.size < 0:
        raise UnreadableError(MISSING)
    try:
        if member := MEMBER.fullmatch(state.path):
            return unpacked(Path(source.root or "", member[1]), member[2], int(member[3]))
        if Path(source.root or "", state.path).is_dir():
            raise UnreadableError(f"a folder, which is no 2D image. {READ_AS_VOLUMES}")
        if state.size > MAX_BYTES:
            raise UnreadableError(f"over the limit of {MAX_BYTES:,} bytes")
        return Path(source.root or "", state.path).read_bytes()
    except LookupError as error:
        raise UnreadableError(MISSING) from error
    except (OSError, ValueError, zipfile.BadZipFile, zlib.error) as error:
        reason = getattr(error, "strerror", None)
        raise UnreadableError(f"cannot be opened: {reason}" if reason else DAMAGED) from error


def build_array(
    paths: Sequence[str], source: Source, settings: Pixels, destination: Path, workers: int = 1
) -> pd.DataFrame:
    """Writes the readable images in order.

    Returns one row per path, which describes the file or gives the `reason` why it is unreadable.
    """
    shards = destination.with_name(f".shards-{destination.stem}")
    work = partial(_decode_shard, source, settings, shards)
    decode_all = partial(_in_shards, work, settings.image_size, workers)
    stems, files = decode_all([(path, None) for path in paths])
    if any(rescales := changed_scales(files, settings)):
        stems, files = decode_all(list(zip(paths, rescales, strict=True)))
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


def changed_scales(files: pd.DataFrame, settings: Pixels) -> list[Scale | None]:
    """Each deep image was scaled as if it were the only one. Lists the scales that change."""
    own, shared = _scales_in(files), _scales_in(with_shared_scales(files, settings))
    return [None if new == old else new for old, new in zip(own, shared, strict=True)]


def _scales_in(files: pd.DataFrame) -> list[Scale | None]:
    scales = map(Scale, files["black"], files["white"])
    return [None if np.isnan(scale.white) else scale for scale in scales]


def _in_shards(
    work: Callable[[Shard], Path], side: int, workers: int, images: Shard
) -> tuple[list[Path], pd.DataFrame]:
    # The shard size does not depend on the number of workers, so that a run resumes on any machine.
    size = np.clip(min(len(images) // MIN_SHARDS, PIXELS_PER_SHARD // side**2), *IMAGES_PER_SHARD)
    shards = [images[start : start + size] for start in range(0, len(images), size)]
    try:
        with ProcessPoolExecutor(workers) as pool:
            stems = list(progress(pool.map(work, shards), len(shards), "decoding shards"))
    except BrokenProcessPool as error:
        raise AuditError(
            "A decoding process was killed, most likely for memory. Run again with fewer cores: "
            "the shards that were finished are kept."
        ) from error
    tables = [read_table(stem.with_suffix(".parquet")) for stem in stems]
    return stems, pd.concat(tables, ignore_index=True)


def _decode_shard(source: Source, settings: Pixels, folder: Path, shard: Shard) -> Path:
    """Decodes the files, unless an interrupted run left them decoded in the same way."""
    files = [(state_of(path, source), scale) for path, scale in shard]
    decoding = settings.model_dump(exclude={"max_unreadable"})
    key = files, source.root, source.phantom, source.volumes, decoding
    stem = folder / hashlib.sha256(repr(key).encode()).hexdigest()
    # Failures are tried again: the user may have installed a codec since.
    if stem.with_suffix(".parquet").exists():
        reasons = read_table(stem.with_suffix(".parquet"))["reason"]
        if not reasons.str.contains("install|cannot be opened").any():
            return stem
    results = [decode_file(state, source, settings, scale) for state, scale in files]
    images = [pixels for _, pixels in results if pixels is not None]
    write_array(np.array(np.broadcast_arrays(*images), dtype=np.uint8), stem.with_suffix(".npy"))
    write_table(files_table(row for row, _ in results), stem.with_suffix(".parquet"))
    return stem


def without_files(paths: list[str]) -> pd.DataFrame:
    """A text or a row of scores has no file of its own, and none is unreadable."""
    return files_table(FileRecord(path)._asdict() | UNKNOWN for path in paths)


def files_sha256(files: pd.DataFrame) -> str:
    """Hashes the paths and the contents of all files."""
    lines = files["path"] + " " + files["sha256"] + "\n"
    return hashlib.sha256("".join(lines).encode()).hexdigest()
