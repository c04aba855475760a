"""Makes cases of what a caller has: several views, volumes, embeddings and further inputs."""

import os
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import reduce
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray

from shortcut_audit.core.errors import AuditError
from shortcut_audit.core.user_code.functions import parameters_of
from shortcut_audit.data.cohort import NO_PIXELS
from shortcut_audit.data.config.columns import MOST_VIEWS
from shortcut_audit.data.config.dataset import Pixels, Source
from shortcut_audit.data.frames import as_frame
from shortcut_audit.data.images.files import slice_of
from shortcut_audit.data.images.headers import BURNT_IN
from shortcut_audit.data.images.tiles import tiled
from shortcut_audit.data.images.volumes import AXIAL, CANONICAL, Volume, VolumeFiles, is_volume
from shortcut_audit.models.cases.cases import Cases
from shortcut_audit.models.cases.views import PictureView, View, VolumeView
from shortcut_audit.models.external.transform import Transform
from shortcut_audit.models.live.images import (
    ImageSource,
    Transformation,
    as_sequence,
    decoded_files,
    images_of,
)

# A folder of slices may be missing, so this many paths are asked whether they are volumes.
TRIED_PATHS = 20


@dataclass(frozen=True)
class VolumeSource:
    view: VolumeView
    decoded: NDArray[np.uint8]
    # What is known of each volume, if they are files.
    files: pd.DataFrame | None = None

    @property
    def count(self) -> int:
        return len(self.decoded)

    def thumbnails(self) -> tuple[NDArray[np.uint8], pd.DataFrame]:
        table = pd.DataFrame(index=range(self.count)) if self.files is None else self.files
        return self.decoded, table


@dataclass(frozen=True)
class CaseSource:
    """With embeddings, the one view has the images that are only shown, if there are any."""

    views: Mapping[str, ImageSource | VolumeSource]
    embeddings: NDArray[np.floating] | None = None
    inputs: NDArray[np.float32] | None = None

    @property
    def count(self) -> int:
        return self._first.count if self.embeddings is None else len(self.embeddings)

    @property
    def files(self) -> pd.DataFrame | None:
        return self._first.files if self.views else None

    @property
    def paths(self) -> pd.Series | None:
        return None if self.files is None else self.files["path"]

    @property
    def has_volumes(self) -> bool:
        return self.embeddings is None and isinstance(self._first, VolumeSource)

    @property
    def plain(self) -> ImageSource | None:
        """The images, if the model takes one flat image and nothing else."""
        is_plain = len(self.views) == 1 and self.embeddings is None and self.inputs is None
        return self._first if is_plain and isinstance(self._first, ImageSource) else None

    def thumbnails(self) -> tuple[NDArray[np.uint8], pd.DataFrame]:
        """The first view speaks for the files of all."""
        if not self.views:
            return NO_PIXELS, pd.DataFrame(index=range(self.count))
        arrays, tables = zip(*(own.thumbnails() for own in self.views.values()), strict=True)
        if len({own.shape[-1] for own in arrays}) > 1:
            raise AuditError("Some views are much smaller than others. Resize them alike.")
        joined = np.array(list(map(tiled, zip(*arrays, strict=True)))) if arrays[1:] else arrays[0]
        marks = (own.reindex(columns=[BURNT_IN])[BURNT_IN] for own in tables)
        return joined, tables[0].assign(**{BURNT_IN: reduce(pd.Series.combine_first, marks)})

    def attempts(self, model: Callable[..., Any]) -> Iterator[Cases]:
        """Yields the forms in which the model may take the cases, the likeliest first."""
        if self.embeddings is not None:
            yield Cases(model, self.count, embeddings=self.embeddings, inputs=self.inputs)
            return
        flat = [own for own in self.views.values() if isinstance(own, ImageSource)]
        for channels in range(max((own.images.channels for own in flat), default=3), 4, 2):
            views = {name: _view(own, channels) for name, own in self.views.items()}
            yield Cases(model, self.count, views, inputs=self.inputs)

    @property
    def _first(self) -> ImageSource | VolumeSource:
        return next(iter(self.views.values()))


def cases_of(
    given: Any, transform: Transformation | None, orientation: str | None, paths: Any
) -> CaseSource:
    """`paths` has the images that embeddings were made from."""
    if (embeddings := _embeddings_in(given)) is not None:
        if transform:
            raise AuditError("Embeddings take no `transform`. Make it a part of the model.")
        shown = {} if paths is None else {"image": _source(paths, None, None)}
        source = CaseSource(shown, embeddings)
    elif paths is not None:
        raise AuditError("`paths` goes with embeddings, a float array of N x D. Leave it out.")
    else:
        columns = _columns_in(given).items()
        source = CaseSource({str(n): _source(own, transform, orientation) for n, own in columns})
    kinds = {(type(own), own.count) for own in source.views.values()}
    if len(kinds) > 1 or any(count != source.count for _, count in kinds):
        raise AuditError("Each view, and `paths`, needs one image for each case, all of one kind.")
    if orientation and not (source.has_volumes and source.files is not None):
        raise AuditError("`orientation` is for volumes that are read from files. Leave it out.")
    return source


def _embeddings_in(given: Any) -> NDArray[np.floating] | None:
    if isinstance(given, pd.Series | list) and any(np.ndim(own) == 1 for own in given[:2]):
        if len({np.shape(own) for own in given}) > 1:
            raise AuditError("The embeddings differ in length, or one is missing. Give all.")
        given = np.stack(list(given))
    elif (frame := as_frame(given)) is not None:
        given = frame.to_numpy()
    elif torch.is_tensor(given) and given.ndim == 2:
        given = given.detach().cpu().float().numpy()
    is_table = isinstance(given, np.ndarray) and given.ndim == 2 and given.dtype.kind == "f"
    if is_table and len(faulty := np.flatnonzero(~np.isfinite(given.sum(axis=1, dtype=float)))):
        raise AuditError(f"The embedding in row {faulty[0]:,} is not finite. Leave that case out.")
    return given if is_table and len(given) else None


def _columns_in(given: Any) -> Mapping[Any, Any]:
    if getattr(given, "ndim", 0) == 5:
        return {f"channel {number}": given[:, number, None] for number in range(given.shape[1])}
    frame = given if isinstance(given, Mapping) else as_frame(given)
    columns = {"image": given} if frame is None else dict(frame.items())
    if not 0 < len(columns) <= MOST_VIEWS:
        raise AuditError(
            f"`images` has {len(columns):,} columns. Give from 1 to {MOST_VIEWS} views, or "
            "embeddings that have nothing but floats."
        )
    return columns


def _source(
    given: Any, transform: Transformation | None, orientation: str | None
) -> ImageSource | VolumeSource:
    items = as_sequence(given)
    if getattr(items, "ndim", 0) == 5:
        if "spacing" in parameters_of(transform):
            raise AuditError("An array of volumes has no `spacing`. Give the paths of their files.")
        volumes = [Volume(np.asarray(own[0]), np.ones(3)) for own in items]
        decoded = np.array([slice_of(own, Pixels()) for own in volumes])
        return VolumeSource(VolumeView(volumes, np.ones(len(items)), AXIAL, transform), decoded)
    tried = items[:TRIED_PATHS] if isinstance(items[0], str | os.PathLike) else []
    if not any(is_volume(Path(str(own)).expanduser()) for own in tried):
        return images_of(items, transform)
    files, decoded = decoded_files(items, Source(root=Path(), volumes=True))
    stored = VolumeFiles(Path(), files["path"].tolist())
    thicknesses = files["volume-thickness"].to_numpy()
    view = VolumeView(stored, thicknesses, orientation or CANONICAL, transform)
    return VolumeSource(view, decoded, files)


def _view(source: ImageSource | VolumeSource, channels: int) -> View:
    if isinstance(source, VolumeSource):
        return source.view
    source.images.channels, function = channels, source.transforms[0]
    return PictureView(source.images, Transform(function, channels) if function else None)
