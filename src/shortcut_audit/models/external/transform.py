"""Applies a user's function from a picture to the network's input, after any edits.

The function may equalise or standardise each picture. An edit of the function's result would
therefore show a sensitivity that the model does not have, or hide one that it has.
"""

from bisect import bisect_left
from collections.abc import Callable, Mapping
from functools import cache, partial
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from shortcut_audit.core.errors import AuditError
from shortcut_audit.core.user_code.functions import users_function
from shortcut_audit.data.conditions import to_uint8


class Transform:
    def __init__(self, function: str | Callable[..., Any], channels: int) -> None:
        self._name = f"The transform {function}" if isinstance(function, str) else "The transform"
        self._function = users_function(function) if isinstance(function, str) else function
        self._channels = channels
        self.visible_box = cache(self._visible_box)

    def __call__(self, images: Tensor) -> Tensor:
        """Transforms a batch of N x C x H x W in [0, 1], of any size."""
        pictures = (
            Image.fromarray(np.moveaxis(image, 0, -1).squeeze()) for image in to_uint8(images)
        )
        return torch.stack(list(map(self._prepared, pictures))).to(images.device)

    @property
    def side(self) -> int:
        """The longest dimension of the function's result for a square picture."""
        return max(self._prepared(Image.radial_gradient("L")).shape)

    def _visible_box(self, height: int, width: int) -> tuple[slice, slice]:
        """The rows and columns of a picture that survive the function's crop.

        A margin is cropped if mirroring it along the edge leaves the result as it is. That keeps
        the histogram, so it also works where the function standardises before it crops.
        """
        noise = np.random.default_rng(0).integers(256, size=(8, 8), dtype=np.uint8)
        probe = np.array(Image.fromarray(noise).resize((width, height), Image.Resampling.BICUBIC))
        unchanged = self._prepared(Image.fromarray(probe)).float()
        tolerance = 1e-4 * (unchanged.max() - unchanged.min())

        def is_seen(turns: int, depth: int) -> bool:
            edited = probe.copy()
            margin = np.rot90(edited, turns)[: depth + 1]
            margin[:] = margin[:, ::-1].copy()
            result = self._prepared(Image.fromarray(edited))
            return result.shape != unchanged.shape or bool(
                (result - unchanged).abs().max() > tolerance
            )

        top, right, bottom, left = (
            bisect_left(range(length // 2 - 1), True, key=partial(is_seen, turns))
            for turns, length in enumerate([height, width] * 2)
        )
        return slice(top, height - bottom), slice(left, width - right)

    def _prepared(self, picture: Image.Image) -> Tensor:
        try:
            result = self._function(in_channels(picture, self._channels))
            if isinstance(result, Mapping):  # albumentations and Hugging Face return a mapping.
                result = result["image" if "image" in result else "pixel_values"]
            prepared = result if torch.is_tensor(result) else torch.tensor(np.array(result))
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


def in_channels(picture: Image.Image, channels: int | None) -> Image.Image:
    return picture.convert("L" if channels == 1 else "RGB")
