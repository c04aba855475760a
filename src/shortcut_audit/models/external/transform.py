"""Applies a user's function from a picture to the network's input, after any edits.

The function may equalise or standardise each picture. An edit of the function's result would
therefore show a sensitivity that the model does not have, or hide one that it has.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image
from torch import Tensor
from torch.nn.functional import interpolate

from shortcut_audit.core.errors import AuditError
from shortcut_audit.core.user_code.functions import users_function
from shortcut_audit.data.conditions import Condition, Rows, to_uint8
from shortcut_audit.data.images.files import Pictures
from shortcut_audit.models.external.pipelines import in_channels

SHARPENING_ITERATIONS = 12


class Transform:
    def __init__(self, function: str | Callable[..., Any], channels: int) -> None:
        self._name = f"The transform {function}" if isinstance(function, str) else "The transform"
        self._function = users_function(function) if isinstance(function, str) else function
        self._channels = channels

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


@dataclass(frozen=True)
class AtOriginalSize(Condition):
    """Gives one original picture a batch, plus the edit's change to its square copy."""

    pictures: Pictures | Sequence[NDArray[Any]] = field(kw_only=True)

    def in_order(self) -> Iterator[Rows]:
        return iter(np.arange(len(self))[:, None])

    def read(self, positions: Rows, device: torch.device) -> Any:
        picture = np.atleast_3d(np.array(self.pictures[self.rows[positions].item()]))
        original = torch.from_numpy(picture).movedim(-1, 0)[None]
        return super().read(positions, device) if self.edit else original, original

    def shown(
        self, pixels: Any, positions: Rows, device: torch.device, augment: Any = None
    ) -> Tensor:
        square, picture = (tensor.to(device) for tensor in pixels)
        if not self.edit:
            return picture / 255
        edited = super().shown(square, positions, device)
        if square.shape == picture.shape and torch.equal(square, picture):
            return edited
        change = edited - square / 255
        return (picture / 255 + _enlarged(change, picture.shape[-2:])).clamp(0, 1)


def _enlarged(change: Tensor, size: torch.Size) -> Tensor:
    """Sharpens the change, and enlarges it.

    Without sharpening, the transform's resize would halve an edit's noise and fine detail.
    """

    def resized(values: Tensor, to: Any) -> Tensor:
        return interpolate(values, to, mode="bilinear", antialias=True)

    sharp, intermediate_size = change, [min(length, 3 * change.shape[-1]) for length in size]
    for _ in range(SHARPENING_ITERATIONS):
        sharp = sharp + change - resized(resized(sharp, intermediate_size), change.shape[-2:])
    return resized(sharp, size)
