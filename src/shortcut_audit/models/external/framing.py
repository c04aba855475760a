"""Frames each picture as a model's owner does: as declared, or by a library's pipeline."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from shortcut_audit.core.errors import AuditError, listing
from shortcut_audit.core.workspace import progress
from shortcut_audit.data.config.dataset import Resize
from shortcut_audit.data.images.files import Pictures
from shortcut_audit.data.images.fitting import padded, visible_fractions
from shortcut_audit.models import chest
from shortcut_audit.models.architectures import resolve
from shortcut_audit.models.external.config import Preprocessing
from shortcut_audit.models.external.transform import Transform, in_channels
from shortcut_audit.models.hub.loading import folder_of, load_part

# A pipeline that keeps the aspect may still round a nearly square picture to a square.
PROBE_SIZES = ((256, 256), (640, 160), (160, 640))
# A block keeps the threads busy, and the whole array out of memory.
PICTURES_PER_BLOCK = 64
# Each of a ramp's 256 levels gets two pixels.
RAMP_SIDE = 512


@dataclass(frozen=True)
class Pipeline:
    """A library's pipeline frames a picture, and then scales its values.

    This class undoes the scaling, so that edits can be applied between the two steps.
    """

    function: Callable[[Image.Image], Any]
    channels: int

    def levels(self, picture: Image.Image) -> NDArray[np.float32]:
        """Returns the framed picture as C x H x W, from 0 to 255, in RGB order."""
        black, white = self._black_and_white
        levels = 255 * (self._output(picture) - black) / (white - black)
        return levels[::-1] if self._is_bgr else levels

    @cached_property
    def input(self) -> dict[str, Any]:
        """The pipeline's `input` settings, as a study would declare them.

        One that gives no square, or scales each picture in its own way, is also a `transform`.
        """
        shapes = [self._output(Image.new("RGB", size)).shape[1:] for size in PROBE_SIZES]
        side = max(shapes[0])
        settings: dict[str, Any] = {"size": side, "channels": self.channels}
        black, white = self._black_and_white
        level = (white - black) / 255
        if is_linear := np.all(np.abs(self._response("grey") - black - 128 * level) < level / 2):
            std = 1 / (white - black).astype(float).ravel()
            settings |= {"mean": (-black.ravel() * std).tolist(), "std": std.tolist()}
            settings["order"] = "bgr" if self._is_bgr else "rgb"
        if not is_linear or set(shapes) != {(side, side)}:
            settings["transform"] = self.function
        return settings

    @cached_property
    def _black_and_white(self) -> list[NDArray[np.float32]]:
        return [self._response("black"), self._response("white")]

    @cached_property
    def _is_bgr(self) -> bool:
        return bool((self._response("red") - self._black_and_white[0]).argmax() == 2)

    def _response(self, colour: str) -> NDArray[np.float32]:
        """Returns the centre of the output for a picture of one colour, as C x 1 x 1."""
        values = self._output(Image.new("RGB", PROBE_SIZES[0], colour))
        return values[:, values.shape[1] // 2, values.shape[2] // 2, None, None]

    def _output(self, picture: Image.Image) -> NDArray[np.float32]:
        return np.asarray(self.function(in_channels(picture, self.channels)), np.float32)


def library_pipeline(preprocessing: Preprocessing, fetched: Path | None) -> Pipeline | None:
    """Returns the model's published pipeline. `fetched` names a Hugging Face model's folder."""
    if preprocessing.input.transform:
        return None
    if preprocessing.hub and fetched:
        declared, config = preprocessing.input, load_part(fetched, "AutoConfig")
        timm_config = getattr(config, "pretrained_cfg", {})
        has_processor = timm_config or any(folder_of(fetched).glob("*processor_config.json"))
        if declared.size and declared.mean and declared.std and not has_processor:
            return None
        processor = load_part(fetched, "AutoImageProcessor")
        return Pipeline(
            lambda picture: processor(images=picture, return_tensors="pt")["pixel_values"][0],
            getattr(config, "num_channels", timm_config.get("input_size", [3])[0]),
        )
    if not (arch := preprocessing.arch):
        return None
    library, name = resolve(arch)
    if library == "xrv":
        return Pipeline(chest.pipeline(preprocessing.input.size or chest.side_of(name)), 1)
    if library == "timm":
        from timm import get_pretrained_cfg
        from timm.data.config import resolve_data_config
        from timm.data.transforms_factory import create_transform

        config = resolve_data_config(pretrained_cfg=vars(get_pretrained_cfg(name)))
        return Pipeline(create_transform(**config), config["input_size"][0])
    import torchvision

    return Pipeline(torchvision.models.get_model_weights(name).DEFAULT.transforms(), 3)


class Framing:
    """Frames pictures for a model.

    `resize` is the dataset's setting, and applies if the model neither brings nor declares one.
    """

    def __init__(self, preprocessing: Preprocessing, resize: Resize, fetched: Path | None) -> None:
        declared, pipeline = preprocessing.input, library_pipeline(preprocessing, fetched)
        self.input = input_of(preprocessing, pipeline)
        is_replaced = declared.declares_geometry or "transform" in self.input
        fits = pipeline and pipeline.input["size"] == self.input["size"]
        self._pipeline = pipeline if fits and not is_replaced else None
        # A transform gets the original picture. The array then only carries the edits.
        self._resize = "squash" if "transform" in self.input else declared.resize or resize
        self._resample = Image.Resampling[(declared.interpolation or "bilinear").upper()]

    def __str__(self) -> str:
        if self._pipeline or "transform" in self.input:
            return f"from its {'own pipeline' if self._pipeline else 'transform'}"
        return f"from `resize: {self._resize}`"

    def blocks(self, pictures: Pictures, threads: int = 1) -> Iterator[NDArray[Any]]:
        """Yields the array in blocks. `shape` and `dtype` describe the whole array."""
        count, channels = self.shape(pictures)[:2]

        def framed(row: int) -> NDArray[Any]:
            levels = self._levels(pictures[row])[:channels]
            return levels.round().clip(0, 255) if self.dtype == "|u1" else levels

        starts = range(0, count, PICTURES_PER_BLOCK)
        with ThreadPoolExecutor(threads) as pool:
            for start in progress(starts, len(starts), "preparing blocks"):
                rows = range(count)[start : start + PICTURES_PER_BLOCK]
                yield np.array(list(pool.map(framed, rows)), self.dtype)

    def shape(self, pictures: Pictures) -> tuple[int, ...]:
        """Grey pictures keep one channel, unless the pipeline pads them in colour."""
        noise = self._framed_noise
        is_grey = pictures.files["channels"].max() == 1 and np.ptp(noise, axis=0).max() < 0.01
        channels = 1 if is_grey else len(noise)
        return len(pictures.files), channels, self.input["size"], self.input["size"]

    @cached_property
    def dtype(self) -> str:
        """The array holds bytes, unless the pipeline resizes in floats.

        Rounding those floats would move the scores.
        """
        noise = self._framed_noise
        return "|u1" if np.abs(noise - noise.round()).max() < 0.01 else "<f4"

    def zooms(self, aspects: Iterable[float], resize: Resize) -> NDArray[np.float32]:
        """Returns how much of the study's square each picture spans: N x 2, across and down."""
        spanned = cache(self._spanned)
        ratios = [
            np.divide(spanned(round(aspect, 2)), visible_fractions(aspect, resize))
            for aspect in aspects
        ]
        return np.where(np.abs(np.subtract(ratios, 1)) < 0.005, 1, ratios).astype(np.float32)

    def _spanned(self, aspect: float) -> list[float]:
        """Measures with two ramps how much of a picture is kept, since no library says so."""
        aspect, shares = min(max(aspect, 0.25), 4), []
        for turns in (0, 1):
            ramp = Image.linear_gradient("L").rotate(90 * (1 - turns))
            levels = self._levels(ramp.resize((round(RAMP_SIDE * aspect), RAMP_SIDE)))[0]
            line = np.moveaxis(levels, turns, 0)[len(levels) // 2]
            inner = slice(2 * len(line) // 5, 3 * len(line) // 5 + 1)
            slope = np.polyfit(np.arange(len(line))[inner], line[inner], 1)[0]
            shares.append(slope * len(line) / 256)
        return shares

    @cached_property
    def _framed_noise(self) -> NDArray[np.float32]:
        noise = np.random.default_rng(0).integers(256, size=(203, 317), dtype=np.uint8)
        return self._levels(Image.fromarray(noise))

    def _levels(self, picture: Image.Image) -> NDArray[np.float32]:
        if self._pipeline:
            return self._pipeline.levels(picture)
        framed = self._framed_as_declared(in_channels(picture, self.input["channels"]))
        return np.atleast_3d(np.asarray(framed, np.float32)).transpose(2, 0, 1)

    def _framed_as_declared(self, picture: Image.Image) -> Image.Image:
        """Resizes and crops with the rounding of torchvision's Resize and CenterCrop."""
        side, resize, resample = self.input["size"], self._resize, self._resample
        if resize == "pad":
            size = [max(1, round(length * side / max(picture.size))) for length in picture.size]
            return padded(picture.resize((size[0], size[1]), resample), side)
        if resize == "squash" or isinstance(resize, tuple):
            height, width = (side, side) if resize == "squash" else resize
        else:
            shorter = resize if isinstance(resize, int) else side
            width, height = (int(shorter * length / min(picture.size)) for length in picture.size)
        left, top = (
            round((n - side) / 2) if n > side else -((side - n) // 2) for n in (width, height)
        )
        return picture.resize((width, height), resample).crop((left, top, left + side, top + side))


def input_of(preprocessing: Preprocessing, pipeline: Pipeline | None) -> dict[str, Any]:
    """Returns the input settings. What the study declares overrides what the model brings."""
    brought = dict(pipeline.input) if pipeline else {}
    declared = preprocessing.input.model_dump(exclude_defaults=True)
    if preprocessing.input.declares_geometry and {"mean", "std"} <= {*brought, *declared}:
        brought.pop("transform", None)
    if "transform" in brought and (keys := [k for k in declared if declared[k] != brought.get(k)]):
        raise AuditError(
            f"The pipeline of {preprocessing.hub or preprocessing.arch} gives no square, or scales "
            f"each image in its own way, so it is used as a whole. Remove {listing(keys)} from "
            "`input`, or replace the pipeline with `resize`, `size`, `mean` and `std`."
        )
    merged = {"order": "rgb", "channels": 3, **brought, **declared}
    if transform := merged.get("transform"):
        side = merged.get("size") or Transform(transform, merged["channels"]).side
        merged |= {"size": side, "mean": [0], "std": [1]}
    return merged
