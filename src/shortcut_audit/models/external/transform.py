"""A user's own function from a picture to the network's input. Edits come before it.

It may equalise or standardise each picture, so an edit of what it returns would show a
sensitivity that the model does not have, or hide one that it has.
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

SHARPENINGS = 12


class Transform:
    def __init__(self, function: str | Callable[..., Any], channels: int) -> None:
        self._name = f"The transform {function}" if isinstance(function, str) else "The transform"
        self._function = users_function(function) if isinstance(function, str) else function
        self._channels = channels

    def __call__(self, images: Tensor) -> Tensor:
        """From N x C x H x W in [0, 1], of any size."""
        pictures = (Image.fromarray(np.moveaxis(own, 0, -1).squeeze()) for own in to_uint8(images))
        return torch.stack(list(map(self._prepared, pictures))).to(images.device)

    @property
    def side(self) -> int:
        """The longest of what it makes of a square."""
        return max(self._prepared(Image.radial_gradient("L")).shape)

    def _prepared(self, picture: Image.Image) -> Tensor:
        try:
            made = self._function(in_channels(picture, self._channels))
            if isinstance(made, Mapping):  # As albumentations and Hugging Face return it.
                made = made["image" if "image" in made else "pixel_values"]
            prepared = made if torch.is_tensor(made) else torch.tensor(np.array(made))
        except Exception as error:  # It is the user's code.
            raise AuditError(
                f"{self._name} failed with {error!r}. It takes one PIL image, "
                "and returns a tensor or an array."
            ) from error
        if isinstance(made, Image.Image):
            raise AuditError(f"{self._name} returns an image. Add ToTensor().")
        if prepared.ndim == 4 and len(prepared) > 1:
            raise AuditError(
                f"{self._name} makes several crops of an image. Return the "
                "whole image, and let a `factory` build a module that crops it and averages."
            )
        # Some add the batch's dimension themselves.
        return prepared[0] if prepared.ndim == 4 else prepared


@dataclass(frozen=True)
class AtOwnSize(Condition):
    """One picture a batch, with the change that the edit makes to its square copy."""

    pictures: Pictures | Sequence[NDArray[Any]] = field(kw_only=True)

    def in_order(self) -> Iterator[Rows]:
        return iter(np.arange(len(self))[:, None])

    def read(self, positions: Rows, device: torch.device) -> Any:
        picture = np.atleast_3d(np.array(self.pictures[self.rows[positions].item()]))
        whole = torch.from_numpy(picture).movedim(-1, 0)[None]
        return super().read(positions, device) if self.edit else whole, whole

    def shown(
        self, pixels: Any, positions: Rows, device: torch.device, augment: Any = None
    ) -> Tensor:
        square, picture = (own.to(device) for own in pixels)
        if not self.edit:
            return picture / 255
        edited = super().shown(square, positions, device)
        if square.shape == picture.shape and torch.equal(square, picture):
            return edited
        change = edited - square / 255
        return (picture / 255 + _enlarged(change, picture.shape[-2:])).clamp(0, 1)


def _enlarged(change: Tensor, size: torch.Size) -> Tensor:
    """Sharpened first, or the function's own resize would halve an edit's noise and fine detail."""

    def resized(values: Tensor, to: Any) -> Tensor:
        return interpolate(values, to, mode="bilinear", antialias=True)

    sharp, between = change, [min(own, 3 * change.shape[-1]) for own in size]
    for _ in range(SHARPENINGS):
        sharp = sharp + change - resized(resized(sharp, between), change.shape[-2:])
    return resized(sharp, size)
