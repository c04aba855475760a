"""The pipeline that a library publishes with a model: from a PIL image to the network's input."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from shortcut_audit.models import chest
from shortcut_audit.models.architectures import resolve
from shortcut_audit.models.external.config import Preprocessing
from shortcut_audit.models.external.transform import in_channels
from shortcut_audit.models.hub.loading import folder_of, load_part

# A pipeline that keeps the aspect may still round a nearly square picture to a square.
PROBE_SIZES = ((256, 256), (640, 160), (160, 640))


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
        with np.errstate(all="ignore"):
            is_linear = np.abs(_centre(self.levels(_solid_image("grey"))) - 128).max() <= 0.5
        if is_linear:
            black, white = self._black_and_white
            std = 1 / (white - black).astype(float).ravel()
            settings |= {"mean": (-black.ravel() * std).tolist(), "std": std.tolist()}
            settings["order"] = "bgr" if self._is_bgr else "rgb"
        if not is_linear or set(shapes) != {(side, side)}:
            settings["transform"] = self.function
        return settings

    @cached_property
    def _black_and_white(self) -> list[NDArray[np.float32]]:
        return [_centre(self._output(_solid_image(colour))) for colour in ("black", "white")]

    @cached_property
    def _is_bgr(self) -> bool:
        return bool(
            (_centre(self._output(_solid_image("red"))) - self._black_and_white[0]).argmax() == 2
        )

    def _output(self, picture: Image.Image) -> NDArray[np.float32]:
        return np.asarray(self.function(in_channels(picture, self.channels)), np.float32)


def library_pipeline(preprocessing: Preprocessing, fetched: Path | None) -> Pipeline | None:
    """Returns the model's published pipeline. `fetched` names a Hugging Face model's folder."""
    if preprocessing.input.transform:
        return None
    if preprocessing.hub and fetched:
        declared, config = preprocessing.input, load_part(fetched, "AutoConfig")
        has_processor = any(folder_of(fetched).glob("*processor_config.json")) or hasattr(
            config, "pretrained_cfg"
        )
        is_declared = declared.size and declared.mean and declared.std
        return None if is_declared and not has_processor else _processor(fetched)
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


def _processor(note: Path) -> Pipeline:
    config, processor = (load_part(note, kind) for kind in ("AutoConfig", "AutoImageProcessor"))
    shape = getattr(config, "pretrained_cfg", {}).get("input_size", [3])

    def prepared(picture: Image.Image) -> Any:
        return processor(images=picture, return_tensors="pt")["pixel_values"][0]

    return Pipeline(prepared, getattr(config, "num_channels", shape[0]))


def _solid_image(colour: str) -> Image.Image:
    return Image.new("RGB", PROBE_SIZES[0], colour)


def _centre(values: NDArray[np.float32]) -> NDArray[np.float32]:
    return values[:, values.shape[1] // 2, values.shape[2] // 2, None, None]
