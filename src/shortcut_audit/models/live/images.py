"""A caller's images in any form, as a sequence of H x W x C arrays with levels from 0 to 255."""

import copy
import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

import narwhals as nw
import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray
from PIL import Image
from torch.utils.data import ConcatDataset, Subset

from shortcut_audit.core.errors import AuditError, problems_in
from shortcut_audit.data.conditions import Rows
from shortcut_audit.data.config.dataset import Pixels, Source
from shortcut_audit.data.images.files import (
    Pictures,
    changed_scales,
    decode_file,
    files_table,
    state_of,
    with_shared_scales,
)
from shortcut_audit.models.external.transform import Transform, resized

Transformation = Callable[..., Any]
# The edited images are read once for each edit, so they are kept if they fit in this many bytes.
CACHE_BYTES = 2**30
# Their square copies are read for each edit and each candidate, and are kept in this many bytes.
SQUARES_BYTES = 2**28
FORMS = "Give paths, a uint8 array of N x H x W or N x H x W x C, or a torch dataset."


class Images(Sequence[NDArray[Any]]):
    """Each is read when it is asked for. All have as many channels as the first, or three."""

    def __init__(self, source: Any, count: int, is_colour: bool = False) -> None:
        self._count, first = count, _levels(source[0], 0)
        self.channels = 3 if is_colour else first.shape[-1]
        capacity = CACHE_BYTES // (3 * first.nbytes)
        self._read = lru_cache(capacity)(lambda row: _levels(source[row], row))

    def __len__(self) -> int:
        return self._count

    def __getitem__(self, row: Any) -> Any:
        levels = self._read(row)
        if levels.shape[-1] > self.channels and np.ptp(levels, axis=-1).any():
            raise AuditError(
                f"The first image is grey, and image {row} is in colour. Convert all to RGB."
            )
        return np.broadcast_to(levels[..., : self.channels], (*levels.shape[:2], self.channels))


class Squares:
    """Stands in for a study's array: the images at one size, which edits are applied to."""

    def __init__(self, images: Images, side: int) -> None:
        self.images, self.side = images, side
        self._read = lru_cache(SQUARES_BYTES // (3 * side**2))(self._square)

    @property
    def shape(self) -> tuple[int, ...]:
        return len(self.images), self.images.channels, self.side, self.side

    def __len__(self) -> int:
        return len(self.images)

    def __getitem__(self, rows: Rows) -> NDArray[Any]:
        return np.stack(list(map(self._read, rows.tolist())))

    def _square(self, row: int) -> NDArray[Any]:
        """Bytes stay bytes, which is five times as fast, and rounds as a study's Pillow does."""
        levels = torch.from_numpy(np.array(self.images[row], order="C")).movedim(-1, 0)[None]
        if levels.shape[2:] != self.shape[2:]:
            levels = resized(levels, self.shape[2:]).round()
        return levels[0].numpy()


@dataclass(frozen=True)
class ImageSource:
    images: Images
    # The ways in which the model may take an image, the likeliest first. None gives it floats.
    transforms: Sequence[Transformation | None]
    is_array: bool = False
    # For files: the table that describes them, and the small copies that a study would store.
    files: pd.DataFrame | None = None
    decoded: NDArray[np.uint8] | None = None

    @property
    def count(self) -> int:
        return len(self.images)

    def thumbnails(self) -> tuple[NDArray[np.uint8], pd.DataFrame]:
        """Returns the images at a study's default size, and a table of what is known of each."""
        if self.decoded is not None and self.files is not None:
            return self.decoded, self.files
        squares = Squares(self.images, min(Pixels().image_size, max(self.images[0].shape)))
        small, sizes = np.empty(squares.shape, np.uint8), []
        for row in range(len(small)):
            small[row] = squares[np.array([row])][0].round()
            sizes.append(self.images[row].shape[:2])
        return small, pd.DataFrame(sizes, columns=["height", "width"])


def as_sequence(given: Any) -> Any:
    if isinstance(given, str | os.PathLike | pd.DataFrame) or not hasattr(given, "__getitem__"):
        raise AuditError(f"`images` is a {type(given).__name__}. {FORMS}")
    given = given.tolist() if isinstance(given, pd.Series | pd.Index) else given
    if isinstance(series := nw.from_native(given, allow_series=True, pass_through=True), nw.Series):
        given = series.to_list()
    if not len(given):
        raise AuditError(f"`images` is empty. {FORMS}")
    return given


def images_of(given: Any, transform: Transformation | None) -> ImageSource:
    """The transform is the caller's, or else the one that a dataset applies itself."""
    if isinstance(given[0], str | os.PathLike):
        return _from_files(given, transform)
    bare, own_transform = _without_transform(given)
    if not own_transform:
        images, first = Images(given, len(given)), _image_in(given[0])
        if hasattr(given, "shape") or isinstance(given, list | tuple):
            return ImageSource(images, [transform], is_array=len(getattr(given, "shape", ())) > 2)
        # A loader hands a dataset's bytes on as they are, and the model may scale them itself.
        is_bytes = str(getattr(first, "dtype", "")).endswith("uint8") and not transform
        return ImageSource(images, [_in_the_form_of(first), None] if is_bytes else [transform])
    images = Images(bare, len(given))
    if transform is None or _agree(transform, own_transform, images[0]):
        return ImageSource(images, [own_transform])
    if isinstance(_image_in(given[0]), Image.Image):
        return ImageSource(Images(given, len(given)), [transform])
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


def _from_files(paths: Sequence[Any], transform: Transformation | None) -> ImageSource:
    files, decoded = decoded_files(paths, source := Source(root=Path()))
    if transform and files["kind"].notna().any():
        _require_8_bit(transform)
    images = Images(Pictures(files, source, Pixels()), len(paths), files["channels"].max() > 1)
    return ImageSource(images, [transform], False, files, decoded)


def decoded_files(paths: Sequence[Any], source: Source) -> tuple[pd.DataFrame, NDArray[np.uint8]]:
    """No image is left out, since the labels are matched by position."""
    if absent := [
        n for n, own in enumerate(paths) if not (isinstance(own, str | os.PathLike) and own)
    ]:
        raise AuditError(f"Image {absent[0]} has no path. Leave it and its labels out.")
    pixels, states = Pixels(), [state_of(str(Path(path).expanduser()), source) for path in paths]
    rows, decoded = map(
        list, zip(*(decode_file(own, source, pixels) for own in states), strict=True)
    )
    files = files_table(rows)
    if len(failed := files.dropna(subset="reason")):
        path, reason = failed[["path", "reason"]].iloc[0]
        raise AuditError(
            f"{len(failed):,} of the {len(files):,} images cannot be used, such as {path!r} "
            f"({reason}). Correct the paths, or leave these images and their labels out."
        )
    for row, scale in enumerate(changed_scales(files, pixels)):
        if scale:
            decoded[row] = decode_file(states[row], source, pixels, scale)[1]
    return with_shared_scales(files, pixels), np.array(np.broadcast_arrays(*decoded))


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
    bare, function, keywords = copy.copy(dataset), getattr(dataset, name), set[str]()

    def unchanged(*images: Any, **named: Any) -> Any:
        """albumentations takes the image by name, and returns a dict."""
        keywords.update(named)
        return named or images[0]

    setattr(bare, name, unchanged)
    try:
        raw, prepared = _image_in(bare[0]), _image_in(dataset[0])
        transform = partial(_called, function, _in_the_form_of(raw), "image" in keywords)
        once, twice = (transform(Image.fromarray(_levels(raw, 0).squeeze())) for _ in range(2))
    except Exception:  # The dataset calls its transform in some other way.
        return dataset, None
    # A random transform is refused later. A steady one must be all that the dataset does.
    is_all = np.array_equal(once, prepared) or not np.array_equal(once, twice)
    return (bare, transform) if is_all else (dataset, None)


def _called(function: Transformation, form: Transformation, by_name: bool, picture: Any) -> Any:
    return function(image=form(picture))["image"] if by_name else function(form(picture))


def _in_the_form_of(item: Any) -> Transformation:
    """Returns a function that gives a picture the type and the layout of `item`."""

    def converted(picture: Image.Image) -> Any:
        if isinstance(item, Image.Image):
            return picture
        levels = np.array(picture) if item.ndim == 2 else np.atleast_3d(np.array(picture))
        is_channels_first = item.ndim == 3 and len(item) in (1, 3)
        levels = np.moveaxis(levels, -1, 0) if is_channels_first else levels
        return torch.tensor(levels) if torch.is_tensor(item) else levels

    return converted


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
        raise AuditError(
            f"Image {row} has the shape {list(image.shape)}. Give it 1 or 3 channels, or "
            "give volumes as N x C x D x H x W."
        )
    if image.dtype == np.uint8:
        return image
    if image.dtype.kind != "f" or not (image.min() >= 0 and image.max() <= 1 + 1e-6):
        raise AuditError(
            f"Image {row} holds {image.dtype} from {image.min():.3g} to {image.max():.3g}, where "
            "edits need uint8, or floats from 0 to 1. Give the images before they are normalised, "
            "and the normalisation as `transform`."
        )
    return 255 * image.astype(np.float32)
