"""A finished model's own array: each picture, framed as the model's owner frames it."""

from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import cache, cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from shortcut_audit.core.progress import progress
from shortcut_audit.data.config.dataset import Resize
from shortcut_audit.data.images.files import Pictures
from shortcut_audit.data.images.fitting import padded, shares_shown
from shortcut_audit.models.external.config import Preprocessing
from shortcut_audit.models.external.pipelines import Pipeline, in_channels, library_pipeline
from shortcut_audit.models.external.transform import Transform

PICTURES_AT_ONCE, RAMP = 64, 512


class Framing:
    """`resize` is the dataset's, for a model that neither brings nor declares its own."""

    def __init__(self, preprocessing: Preprocessing, resize: Resize, fetched: Path | None) -> None:
        self._given, pipeline = preprocessing.input, library_pipeline(preprocessing, fetched)
        self.input = input_of(preprocessing, pipeline)
        is_its_own = pipeline and pipeline.input["size"] == self.input["size"]
        self._pipeline = pipeline if is_its_own and not self._given.declares_geometry else None
        # A transform gets the picture itself. Its array only carries the edits.
        self._resize = "squash" if self._given.transform else self._given.resize or resize

    def __str__(self) -> str:
        if self._pipeline or self._given.transform:
            return f"from its {'own pipeline' if self._pipeline else 'transform'}"
        return f"from `resize: {self._resize}`"

    def blocks(self, pictures: Pictures, threads: int = 1) -> Iterator[NDArray[Any]]:
        """Of the array, whose `shape` and `dtype` they have."""
        count, channels = self.shape(pictures)[:2]

        def framed(row: int) -> NDArray[Any]:
            levels = self._levels(pictures[row])[:channels]
            return levels.round().clip(0, 255) if self.dtype == "|u1" else levels

        starts = range(0, count, PICTURES_AT_ONCE)
        with ThreadPoolExecutor(threads) as pool:
            for start in progress(starts, len(starts), "preparing blocks"):
                rows = range(count)[start : start + PICTURES_AT_ONCE]
                yield np.array(list(pool.map(framed, rows)), self.dtype)

    def shape(self, pictures: Pictures) -> tuple[int, ...]:
        """Grey pictures keep one channel, unless the pipeline pads them in colour."""
        is_grey = pictures.files["channels"].max() == 1 and np.ptp(self._grain, axis=0).max() < 0.01
        channels = 1 if is_grey else len(self._grain)
        return len(pictures.files), channels, self.input["size"], self.input["size"]

    @cached_property
    def dtype(self) -> str:
        """Bytes, unless the pipeline resizes in floats: rounding would move the scores."""
        return "|u1" if np.abs(self._grain - self._grain.round()).max() < 0.01 else "<f4"

    def zooms(self, aspects: Iterable[float], resize: Resize) -> NDArray[np.float32]:
        """N x 2: how much of the study's square each framed picture spans, across and down."""
        spanned = cache(self._spanned)
        found = [np.divide(spanned(round(own, 2)), shares_shown(own, resize)) for own in aspects]
        return np.where(np.abs(np.subtract(found, 1)) < 0.005, 1, found).astype(np.float32)

    def _spanned(self, aspect: float) -> list[float]:
        """A library does not say how much of a picture it keeps, so it is shown two ramps."""
        aspect, shares = min(max(aspect, 0.25), 4), []
        for turns in (0, 1):
            ramp = Image.linear_gradient("L").rotate(90 * (1 - turns))
            levels = self._levels(ramp.resize((round(RAMP * aspect), RAMP)))[0]
            line = np.moveaxis(levels, turns, 0)[len(levels) // 2]
            inner = slice(2 * len(line) // 5, 3 * len(line) // 5 + 1)
            slope = np.polyfit(np.arange(len(line))[inner], line[inner], 1)[0]
            shares.append(slope * len(line) / 256)
        return shares

    @cached_property
    def _grain(self) -> NDArray[np.float32]:
        noise = np.random.default_rng(0).integers(256, size=(203, 317), dtype=np.uint8)
        return self._levels(Image.fromarray(noise))

    def _levels(self, picture: Image.Image) -> NDArray[np.float32]:
        if self._pipeline:
            return self._pipeline.levels(picture)
        framed = self._declared(in_channels(picture, self.input["channels"]))
        return np.atleast_3d(np.asarray(framed, np.float32)).transpose(2, 0, 1)

    def _declared(self, picture: Image.Image) -> Image.Image:
        """Rounded as torchvision's Resize and CenterCrop round."""
        side, resize = self.input["size"], self._resize
        way = Image.Resampling[(self._given.interpolation or "bilinear").upper()]
        if resize == "pad":
            size = [max(1, round(own * side / max(picture.size))) for own in picture.size]
            return padded(picture.resize((size[0], size[1]), way), side)
        if resize == "squash" or isinstance(resize, tuple):
            height, width = (side, side) if resize == "squash" else resize
        else:
            shorter = resize if isinstance(resize, int) else side
            width, height = (int(shorter * own / min(picture.size)) for own in picture.size)
        left, top = (
            round((n - side) / 2) if n > side else -((side - n) // 2) for n in (width, height)
        )
        return picture.resize((width, height), way).crop((left, top, left + side, top + side))


def input_of(preprocessing: Preprocessing, pipeline: Pipeline | None) -> dict[str, Any]:
    """What the study declares wins over what the model brings."""
    given = preprocessing.input
    declared = {"order": "rgb", "channels": 3, **(pipeline.input if pipeline else {})}
    declared |= given.model_dump(exclude_defaults=True)
    if given.transform:
        side = given.size or Transform(given.transform, declared["channels"]).side
        declared |= {"size": side, "mean": [0], "std": [1]}
    return declared
