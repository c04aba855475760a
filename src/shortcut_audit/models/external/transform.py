"""Applies a user's function from a picture to the network's input, after any edits.

The function may equalise or standardise each picture. An edit of the function's result would
therefore show a sensitivity that the model does not have, or hide one that it has.
"""

from bisect import bisect_left
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, lru_cache, partial
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image
from torch import Tensor
from torch.nn.functional import interpolate

from shortcut_audit.core.errors import AuditError
from shortcut_audit.core.user_code.functions import users_function
from shortcut_audit.data.conditions import Condition, Rows, as_picture, to_uint8
from shortcut_audit.data.images.files import Pictures
from shortcut_audit.models.devices import CPU

# After this many rounds, an edit's noise comes through a resize at about its own strength.
SHARPENING_ITERATIONS = 12
# Some rows and columns of a picture.
Box = tuple[slice, slice]
WHOLE = slice(None), slice(None)


class Transform:
    def __init__(self, function: str | Callable[..., Any], channels: int) -> None:
        self._name = f"The transform {function}" if isinstance(function, str) else "The transform"
        self._function = users_function(function) if isinstance(function, str) else function
        self._channels = channels
        self.visible_box = cache(self._visible_box)

    def __call__(self, images: Tensor) -> Tensor:
        """Transforms a batch of N x C x H x W of any size, as bytes or in [0, 1]."""
        levels = to_uint8(images) if images.is_floating_point() else images.numpy()
        pictures = map(as_picture, levels)
        return torch.stack(list(map(self._prepared, pictures))).to(images.device)

    @property
    def side(self) -> int:
        """The longest dimension of the function's result for a square picture."""
        return max(self._prepared(Image.radial_gradient("L")).shape)

    def _visible_box(self, height: int, width: int) -> Box:
        return visible_box(lambda levels: self._prepared(Image.fromarray(levels)), height, width)

    def _prepared(self, picture: Image.Image) -> Tensor:
        try:
            result = self._function(in_channels(picture, self._channels))
            prepared = tensor_in(result)
        except Exception as error:  # It is the user's code.
            raise AuditError(
                f"{self._name} failed with {error!r}. It takes one PIL image, "
                "and returns a tensor or an array."
            ) from error
        if isinstance(result, Image.Image):
            raise AuditError(f"{self._name} returns an image. Add ToTensor().")
        if prepared.ndim == 4 and len(prepared) > 1:
            raise AuditError(
                f"{self._name} makes several crops of an image. Return the "
                "whole image, and let a `factory` build a module that crops it and averages."
            )
        # Some transforms add the batch dimension themselves.
        return prepared[0] if prepared.ndim == 4 else prepared


def tensor_in(result: Any) -> Tensor:
    if isinstance(result, Mapping):  # albumentations, MONAI and Hugging Face return a mapping.
        result = result["image" if "image" in result else "pixel_values"]
    return result.as_subclass(Tensor) if torch.is_tensor(result) else torch.tensor(np.array(result))


def visible_box(prepared: Callable[[NDArray[np.uint8]], Tensor], height: int, width: int) -> Box:
    """Returns the rows and columns of a picture that survive a function's crop.

    A margin is cropped if mirroring it along the edge leaves the result as it is. That keeps
    the histogram, so it also works where the function standardises before it crops.
    """
    noise = np.random.default_rng(0).integers(256, size=(8, 8), dtype=np.uint8)
    probe = np.array(Image.fromarray(noise).resize((width, height), Image.Resampling.BICUBIC))
    unchanged = prepared(probe).float()
    tolerance = 1e-4 * (unchanged.max() - unchanged.min())

    def is_seen(turns: int, depth: int) -> bool:
        edited = probe.copy()
        margin = np.rot90(edited, turns)[: depth + 1]
        margin[:] = margin[:, ::-1].copy()
        result = prepared(edited)
        return result.shape != unchanged.shape or bool((result - unchanged).abs().max() > tolerance)

    top, right, bottom, left = (
        bisect_left(range(length // 2 - 1), True, key=partial(is_seen, turns))
        for turns, length in enumerate([height, width] * 2)
    )
    return slice(top, height - bottom), slice(left, width - right)


def in_channels(picture: Image.Image, channels: int | None) -> Image.Image:
    return picture.convert("L" if channels == 1 else "RGB")


@dataclass(frozen=True)
class Transformed(Condition):
    """Decodes, edits and transforms on the CPU as it reads, while the network is at work."""

    transform: Transform | None = None
    # If the original pictures are given, they are shown in place of their square copies.
    pictures: Pictures | Sequence[NDArray[Any]] | None = None

    def in_order(self) -> Iterator[Rows]:
        # Original pictures differ in size until they are transformed.
        return super().in_order() if self.pictures is None else iter(np.arange(len(self))[:, None])

    def read(self, positions: Rows, device: torch.device) -> Tensor:
        if self.pictures is None:
            batches = [super().shown(super().read(positions, CPU), positions, CPU)]
        else:
            rows = zip(self.rows[positions].tolist(), positions[:, None], strict=True)
            batches = [self._edited(self.pictures[row], position) for row, position in rows]
        return torch.cat([self.transform(own) if self.transform else own for own in batches])

    def shown(
        self, pixels: Tensor, positions: Rows, device: torch.device, augment: Any = None
    ) -> Tensor:
        return pixels.to(device)

    def _edited(self, original: Any, position: Rows) -> Tensor:
        """Returns a batch of one original picture, plus the edit's change to its square copy."""
        picture = torch.from_numpy(np.atleast_3d(np.array(original))).movedim(-1, 0)[None]
        if not self.edit:
            # A transform takes bytes, and floats would cost as much as the transform itself.
            return picture if self.transform and picture.dtype == torch.uint8 else picture / 255
        square, box = super().read(position, CPU), WHOLE
        if self.transform and getattr(self.edit, "must_stay_visible", False):
            box = self.transform.visible_box(*picture.shape[-2:])
        visible = picture[..., *box]
        if visible.shape != picture.shape:
            square = resized(visible.float(), square.shape[-2:])
        edited, whole = super().shown(square, position, CPU), picture / 255
        if square.shape == picture.shape and torch.equal(square, picture):
            return edited
        if len(edited[0]) > len(whole[0]):
            whole = whole.repeat(1, len(edited[0]), 1, 1)
        whole[..., *box] += enlarged(edited - square / 255, visible.shape[-2:])
        return whole.clamp_(0, 1)


def enlarged(change: Tensor, size: Sequence[int]) -> Tensor:
    """Takes an edit's change of square images to the size of their originals."""
    if change.shape[-2:] == tuple(size):
        return change
    side = change.shape[-1]
    down, across = (_sharpening(side, length) for length in size)
    # Pictures have their channels last. Antialiasing is slow, and changes nothing in enlarging.
    sharp = (down @ change @ across.T).contiguous(memory_format=torch.channels_last)
    return interpolate(sharp, list(size), mode="bilinear", antialias=min(size) < side)


@lru_cache(256)
def _sharpening(side: int, length: int) -> Tensor:
    """Returns the matrix that sharpens a change along one axis, before it is resized to `length`.

    Without sharpening, the transform's resize would halve an edit's noise and fine detail.
    """
    identity = torch.eye(side)[None, None]
    sharp, between = identity, min(length, 3 * side)
    for _ in range(SHARPENING_ITERATIONS):
        sharp = sharp + identity - resized(resized(sharp, (between, side)), (side, side))
    return sharp[0, 0]


def resized(images: Tensor, size: Sequence[int]) -> Tensor:
    return interpolate(images, list(size), mode="bilinear", antialias=True)
