"""A caller's images in any form, as a sequence of H x W x C arrays with levels from 0 to 255."""

import copy
import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray
from PIL import Image
from torch.nn.functional import interpolate
from torch.utils.data import ConcatDataset, Subset

from shortcut_audit.core.errors import AuditError, problems_in
from shortcut_audit.data.conditions import Rows
from shortcut_audit.data.config.dataset import Pixels, Source
from shortcut_audit.data.images.files import (
    Pictures,
    decode_file,
    files_table,
    state_of,
    with_shared_scales,
)
from shortcut_audit.models.external.transform import Transform

Transformation = Callable[..., Any]
# The edited images are read once for each edit, so they are kept if they fit in this many bytes.
CACHE_BYTES = 2**30
FORMS = "Give paths, a uint8 array of N x H x W or N x H x W x C, or a torch dataset."


class Images(Sequence[NDArray[Any]]):
    """Each is read when it is asked for. All have as many channels as the first, or three."""

    def __init__(self, source: Any, count: int, is_colour: bool = False) -> None:
        self._source, self._count = source, count
        first = _levels(source[0], 0)
        self.channels = 3 if is_colour else first.shape[-1]
        self._read = lru_cache(CACHE_BYTES // (3 * first.nbytes))(self._unread)

    def __len__(self) -> int:
        return self._count

    def __getitem__(self, row: Any) -> Any:
        levels = self._read(row)
        if levels.shape[-1] > self.channels and np.ptp(levels, axis=-1).any():
            raise AuditError(
                f"The first image is grey, and image {row} is in colour. Convert all to RGB."
            )
        return np.broadcast_to(levels[..., : self.channels], (*levels.shape[:2], self.channels))

    def _unread(self, row: int) -> NDArray[Any]:
        return _levels(self._source[row], row)


@dataclass(frozen=True)
class Squares:
    """Stands in for a study's array: the images at one size, which edits are applied to."""

    images: Images
    side: int

    @property
    def shape(self) -> tuple[int, ...]:
        return len(self.images), self.images.channels, self.side, self.side

    def __getitem__(self, rows: Rows) -> NDArray[Any]:
        return np.stack([self._square(self.images[row]) for row in rows.tolist()])

    def _square(self, image: NDArray[Any]) -> NDArray[Any]:
        levels = np.moveaxis(image, -1, 0)
        if levels.shape[1:] == self.shape[2:]:
            return levels
        floats = torch.from_numpy(levels.astype(np.float32))[None]
        return interpolate(floats, self.side, mode="bilinear", antialias=True)[0].round().numpy()


def images_of(given: Any, transform: Transformation | None) -> tuple[Images, Transformation | None]:
    """With the transform: the caller's, or else the one that a dataset applies itself."""
    if isinstance(given, str | os.PathLike | pd.DataFrame) or not hasattr(given, "__getitem__"):
        raise AuditError(f"`images` is a {type(given).__name__}. {FORMS}")
    given = given.tolist() if isinstance(given, pd.Series | pd.Index) else given
    if not len(given):
        raise AuditError(f"`images` is empty. {FORMS}")
    if isinstance(given[0], str | os.PathLike):
        pictures = _pictures(list(map(os.fspath, given)))
        if transform and pictures.files["kind"].notna().any():
            _require_8_bit(transform)
        return Images(pictures, len(given), pictures.files["channels"].max() > 1), transform
    bare, own_transform = _without_transform(given)
    if not own_transform:
        return Images(given, len(given)), transform
    images = Images(bare, len(given))
    if transform is None or _agree(transform, own_transform, images[0]):
        return images, own_transform
    if isinstance(_image_in(given[0]), Image.Image):
        return Images(given, len(given)), transform
    raise AuditError(
        "The dataset has a transform of its own, and `transform` is another. Leave one of them out."
    )


def _agree(first: Transformation, second: Transformation, image: NDArray[Any]) -> bool:
    try:
        picture = Image.fromarray(image.squeeze())
        return first is second or np.array_equal(first(picture), second(picture))
    except Exception:  # One of them takes something else.
        return first is second


def _require_8_bit(transform: Transformation) -> None:
    """A function that divides by 65,535 would show the model an all but black image."""
    ramp = torch.linspace(0, 1, 256).expand(1, 1, 256, 256)
    for channels in (1, 3):
        with problems_in([]):
            prepared = Transform(transform, channels)(ramp).float()
            if prepared.ndim > 2 and prepared.std(dim=(-2, -1)).max() < 0.03:
                break
    else:
        return
    raise AuditError(
        "Files of more than 8 bits reach `transform` as 8-bit images, and it seems to expect more. "
        "Let it divide by 255, or give `images` as a float array from 0 to 1."
    )


def _pictures(paths: list[str]) -> Pictures:
    """No image is left out, since the labels are matched by position."""
    source, pixels = Source(root=Path()), Pixels()
    states = (state_of(str(Path(path).expanduser()), source) for path in paths)
    files = files_table(decode_file(state, source, pixels)[0] for state in states)
    if len(failed := files.dropna(subset="reason")):
        path, reason = failed[["path", "reason"]].iloc[0]
        raise AuditError(
            f"{len(failed):,} of the {len(files):,} images cannot be used, such as {path!r} "
            f"({reason}). Correct the paths, or leave these images and their labels out."
        )
    return Pictures(with_shared_scales(files, pixels), source, pixels)


def _without_transform(dataset: Any) -> tuple[Any, Transformation | None]:
    """Edits belong before a dataset's own transform, as torchvision's datasets hold one."""
    if isinstance(dataset, Subset):
        inner, transform = _without_transform(dataset.dataset)
        return Subset(inner, dataset.indices), transform
    if isinstance(dataset, ConcatDataset):
        parts, (first, *others) = zip(*map(_without_transform, dataset.datasets), strict=True)
        if first and all(others):
            image = _levels(parts[0][0], 0)
            if all(_agree(first, other, image) for other in others):
                return ConcatDataset(parts), first
        return dataset, None
    names = (name for name in ("transform", "transforms") if callable(getattr(dataset, name, None)))
    if not (name := next(names, None)):
        return dataset, None
    bare, function = copy.copy(dataset), getattr(dataset, name)
    setattr(bare, name, lambda image: image)
    try:
        raw, prepared = _image_in(bare[0]), _image_in(dataset[0])
        transform = _taking_pictures(function, raw)
        once, twice = (transform(Image.fromarray(_levels(raw, 0).squeeze())) for _ in range(2))
    except Exception:  # The dataset calls its transform in some other way.
        return dataset, None
    # A random transform is refused later. A steady one must be all that the dataset does.
    is_all = np.array_equal(once, prepared) or not np.array_equal(once, twice)
    return (bare, transform) if is_all else (dataset, None)


def _taking_pictures(transform: Transformation, raw: Any) -> Transformation:
    """A dataset may hand its transform an array or a tensor of bytes in place of a PIL image."""
    if torch.is_tensor(raw):
        return lambda picture: transform(torch.tensor(np.atleast_3d(picture)).movedim(-1, 0))
    if isinstance(raw, np.ndarray):
        return lambda picture: transform(
            np.atleast_3d(np.array(picture)) if raw.ndim > 2 else np.array(picture)
        )
    return transform


def _image_in(item: Any) -> Any:
    if isinstance(item, dict):
        return next((item[key] for key in ("image", "img", "pixel_values") if key in item), item)
    return item[0] if isinstance(item, tuple | list) else item


def _levels(item: Any, row: int) -> NDArray[Any]:
    image = _image_in(item)
    if isinstance(image, Image.Image):
        is_deep = image.mode == "F" or image.mode.startswith("I")
        image = np.asarray(image if is_deep or image.mode == "L" else image.convert("RGB"))
    elif torch.is_tensor(image):
        image = image.detach().cpu()
        image = (image.float() if image.is_floating_point() else image).numpy()
    if not isinstance(image, np.ndarray) or image.ndim not in (2, 3):
        raise AuditError(f"Image {row} is no image, but {repr(image)[:80]}. {FORMS}")
    image = np.atleast_3d(image)
    image = np.moveaxis(image, 0, -1) if len(image) in (1, 3) else image
    if image.shape[-1] == 4 and (image[..., 3] == 255).all():
        image = image[..., :3]
    if image.shape[-1] not in (1, 3):
        raise AuditError(f"Image {row} has the shape {list(image.shape)}. Give it 1 or 3 channels.")
    if image.dtype == np.uint8:
        return image
    if image.dtype.kind != "f" or not (image.min() >= 0 and image.max() <= 1 + 1e-6):
        raise AuditError(
            f"Image {row} holds {image.dtype} from {image.min():.3g} to {image.max():.3g}, where "
            "edits need uint8, or floats from 0 to 1. Give the images before they are normalised, "
            "and the normalisation as `transform`."
        )
    return 255 * image.astype(np.float32)
