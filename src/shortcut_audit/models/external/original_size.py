"""Shows a model each picture at its original size, with the change that an edit makes."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.functional import interpolate

from shortcut_audit.data.conditions import Condition, Rows
from shortcut_audit.data.images.files import Pictures
from shortcut_audit.models.external.transform import Transform

SHARPENING_ITERATIONS = 12


@dataclass(frozen=True)
class Transformed(Condition):
    """Decodes, edits and transforms on the CPU as it reads, while the network is at work."""

    inner: Condition = field(kw_only=True)
    transform: Transform | None = field(kw_only=True)

    @classmethod
    def of(cls, inner: Condition, transform: Transform | None) -> "Transformed":
        return cls(inner.images, inner.rows, inner=inner, transform=transform)

    def in_order(self) -> Iterator[Rows]:
        return self.inner.in_order()

    def read(self, positions: Rows, device: torch.device) -> Tensor:
        batch = self.inner.batch(positions, torch.device("cpu"))
        return self.transform(batch) if self.transform else batch

    def shown(
        self, pixels: Tensor, positions: Rows, device: torch.device, augment: Any = None
    ) -> Tensor:
        return pixels.to(device)


def at_original_size(
    condition: Condition, pictures: Pictures | Sequence[NDArray[Any]], transform: Transform | None
) -> Condition:
    given = condition.images, condition.rows, condition.edit
    return Transformed.of(AtOriginalSize(*given, pictures=pictures, transform=transform), transform)


@dataclass(frozen=True)
class AtOriginalSize(Condition):
    """Gives one original picture a batch, plus the edit's change to its square copy."""

    pictures: Pictures | Sequence[NDArray[Any]] = field(kw_only=True)
    transform: Transform | None = field(default=None, kw_only=True)

    def in_order(self) -> Iterator[Rows]:
        return iter(np.arange(len(self))[:, None])

    def read(self, positions: Rows, device: torch.device) -> Any:
        picture = np.atleast_3d(np.array(self.pictures[self.rows[positions].item()]))
        original = torch.from_numpy(picture).movedim(-1, 0)[None]
        return super().read(positions, device) if self.edit else original, original

    def shown(
        self, pixels: Any, positions: Rows, device: torch.device, augment: Any = None
    ) -> Tensor:
        square, picture = pixels
        if not self.edit:
            return picture / 255
        box = slice(None), slice(None)
        if self.transform and getattr(self.edit, "must_stay_visible", False):
            box = self.transform.visible_box(*picture.shape[-2:])
        visible = picture[..., *box]
        if visible.shape != picture.shape:
            square = _resized(visible.float(), square.shape[-2:])
        edited, whole = super().shown(square, positions, device), picture / 255
        if square.shape == picture.shape and torch.equal(square, picture):
            return edited
        down, across = (_enlarging(square.shape[-1], n) for n in visible.shape[-2:])
        whole = whole.expand(-1, max(len(whole[0]), len(edited[0])), -1, -1).clone()
        whole[..., *box] += down @ (edited - square / 255) @ across.T
        return whole.clamp(0, 1)


@lru_cache(256)
def _enlarging(side: int, length: int) -> Tensor:
    """The matrix that sharpens a change along one axis, and resizes it to `length`.

    Without sharpening, the transform's resize would halve an edit's noise and fine detail.
    """
    identity = torch.eye(side)[None, None]
    sharp, between = identity, min(length, 3 * side)
    for _ in range(SHARPENING_ITERATIONS):
        sharp = sharp + identity - _resized(_resized(sharp, (between, side)), (side, side))
    return _resized(sharp, (length, side))[0, 0]


def _resized(images: Tensor, size: Sequence[int]) -> Tensor:
    return interpolate(images, list(size), mode="bilinear", antialias=True)
