"""Finds the masks and boxes that mark where a model should look, and draws them."""

import logging
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from PIL import ExifTags, Image, ImageOps

from shortcut_audit.core.errors import AuditError, listing
from shortcut_audit.core.text import fold, value_key
from shortcut_audit.data.config.anatomy import Anatomy, Boxes
from shortcut_audit.data.config.dataset import DOMAIN, TASK, Origin, Pixels, Source
from shortcut_audit.data.folder import FileRecord, Folder
from shortcut_audit.data.formats import FORMATS
from shortcut_audit.data.images.decoding import IMAGE_FORMATS
from shortcut_audit.data.images.fitting import squared
from shortcut_audit.data.images.volumes import Volume
from shortcut_audit.data.metadata.labels import ANY_OTHER
from shortcut_audit.data.metadata.paths import fill_template, locate, without_suffix
from shortcut_audit.data.tables.columns import column, each_value, places
from shortcut_audit.data.tables.numbers import numbers

log = logging.getLogger(__name__)
CANVAS = 512
# The mask of a volume is kept in this many planes.
PLANES = 32
# Annotation tools let a box overhang the image a little.
OVERHANG = 0.1


@dataclass(frozen=True)
class BoxOutline:
    corners: NDArray[np.float64]  # One row per box: left, top, right, bottom.
    frame: float | None


def _find_boxes(
    samples: pd.DataFrame, boxes: Boxes, folder: Folder, origin: Origin
) -> dict[int, BoxOutline]:
    """Gives each image the boxes that outline its class."""
    table = folder.table(boxes.table, needed=[boxes.image, *(boxes.xywh or boxes.xyxy or ())])
    corners = _corners(table, boxes, origin.decimal)
    rows = _rows_named(column(table, boxes.image)[corners.index], samples["path"])
    if boxes.label:
        labels = column(table, boxes.label)[rows.index]
        fits = _are_own(_classes_of(labels, boxes.map, origin), samples.loc[rows], origin)
        if len(others := labels[~fits].unique()):
            log.info("Boxes of another class than their image's are not used: %s.", listing(others))
        rows = rows[fits]
    return {
        row: BoxOutline(corners.loc[lines].to_numpy(), boxes.frame)
        for row, lines in rows.groupby(rows).groups.items()
    }


def _are_own(classes: pd.Series, samples: pd.DataFrame, origin: Origin) -> NDArray[np.bool_]:
    """Whether each box is of its image's class, or of one of the tasks that it is positive for."""
    if not origin.tasks:
        return classes.to_numpy() == samples["class_name"].fillna("").map(value_key).to_numpy()
    fits = [
        classes.isin(map(value_key, names)).to_numpy()
        & samples[TASK + names[0]].isin([1]).to_numpy()
        for names in origin.tasks.items()
    ]
    return np.logical_or.reduce(fits)


def _corners(table: pd.DataFrame, boxes: Boxes, decimal: str | None) -> pd.DataFrame:
    """A row without any coordinate says that its image has no box."""
    cells = [numbers(column(table, name), decimal) for name in boxes.xywh or boxes.xyxy or ()]
    coordinates = pd.concat(cells, axis=1).dropna(how="all")
    corners = coordinates.to_numpy(copy=True)
    if boxes.xywh:
        corners[:, 2:] += corners[:, :2]
    if (faulty := ~(corners[:, 2:] > corners[:, :2]).all(axis=1)).any():
        raise AuditError(
            f"{places(column(table, boxes.image)[coordinates.index[faulty]])}: the box has no "
            "area. Does it have all four numbers, and are they `xywh` or `xyxy`?"
        )
    return pd.DataFrame(corners, coordinates.index)


def _rows_named(names: pd.Series, paths: pd.Series) -> pd.Series:
    """Maps each name that matches a sample to that sample's row. A name is any end of a path."""
    rows: dict[str, list[int]] = defaultdict(list)
    for row, path in paths.items():
        parts = without_suffix(fold(path)).split("/")
        for start in range(len(parts)):
            rows["/".join(parts[start:])].append(row)
    keys = each_value(names, lambda name: without_suffix(fold(name).replace("\\", "/")))
    matches = keys.astype(object).map(rows)
    if (ambiguous := matches.map(len) > 1).any():
        raise AuditError(f"{places(names[ambiguous])}: several images have this name. Give paths.")
    return matches.explode().dropna().astype(int)


def _classes_of(labels: pd.Series, spelling: dict[str, str], origin: Origin) -> pd.Series:
    renamed = {value_key(old): value_key(new) for old, new in spelling.items()}
    keys = labels.map(lambda label: renamed.get(value_key(label), value_key(label)))
    if origin.tasks or not (classes := FORMATS[origin.format].complete(origin).classes):
        return keys
    class_of = {value_key(v): value_key(name) for name, values in classes.items() for v in values}
    return keys.map(lambda key: class_of.get(key, class_of.get(ANY_OTHER)))


# A string is the path of a mask, relative to the study's root.
Outline = str | BoxOutline


def find_outlines(
    samples: pd.DataFrame, source: Source, configured: Anatomy | None
) -> tuple[dict[int, Outline], list[FileRecord]]:
    """Returns the outlines by row, and the records of the tables that were read.

    A format's default anatomy may be absent, but the `configured` anatomy must fit some sample.
    """
    outlines: dict[int, Outline] = {}
    records: list[FileRecord] = []
    for origin, part_root, part_samples in _origins(samples, source):
        anatomy = configured or FORMATS[origin.format].anatomy
        if not source.root or not (anatomy.masks or anatomy.boxes):
            continue
        # A study's own paths start at its root, and a format's at its part.
        part_root = Path() if configured else part_root
        folder = Folder(source.root / part_root, origin.encoding)
        if anatomy.masks:
            paths = _mask_paths(part_samples["path"], anatomy.masks, folder, origin)
            outlines |= {row: (part_root / path).as_posix() for row, path in paths.items()}
        elif anatomy.boxes and (configured or folder.find(anatomy.boxes.table)):
            outlines |= _find_boxes(part_samples, anatomy.boxes, folder, origin)
        records += [record._replace(path=f"{part_root}/{record.path}") for record in folder.records]
    if configured and (configured.masks or configured.boxes) and not outlines:
        raise AuditError(
            f"dataset.anatomy fits no sample, such as {samples['path'].iloc[0]!r}. Check the "
            "path of the masks, or the boxes' `image` and `label` columns."
        )
    return outlines, records


def _origins(samples: pd.DataFrame, source: Source) -> Iterator[tuple[Origin, Path, pd.DataFrame]]:
    if not source.parts:
        yield source, Path(), samples
    for part in source.whole_parts:
        yield part, part.root or Path(), samples[samples[DOMAIN] == part.name]


def _mask_paths(paths: pd.Series, template: str, folder: Folder, origin: Origin) -> pd.Series:
    files = [PurePosixPath(without_suffix(path)) for path in paths.tolist()]
    fields = {"stem": [file.name for file in files], "folder": [str(file.parent) for file in files]}
    folders, wanted = fill_template(pd.DataFrame(fields, paths.index, dtype="str"), template)
    problems, allow_outside = list[str](), origin.allow_outside_root
    mask_paths, exists = locate(wanted.rename("masks"), folders, folder, allow_outside, problems)
    if len(shared := mask_paths[exists & mask_paths.duplicated()]):
        problems.append(f"{shared.iloc[0]!r} would be the mask of several images. Add {{folder}}.")
    if problems:
        raise AuditError(f"dataset.anatomy: {' '.join(problems)}")
    return mask_paths[exists]


def mask_of(outline: Outline, root: Path, image: str, settings: Pixels) -> NDArray[np.uint8]:
    """Returns an H x W mask of how much of each pixel lies inside the outline, from 0 to 255."""
    mask = read_mask(root / outline) if isinstance(outline, str) else _drawn(outline, root, image)
    if settings.resize != "squash":
        # A mask is often stored squashed. It has to be cropped or padded as its image is.
        width, height = _size_of(root / image, as_shown=True)
        mask = mask.resize((CANVAS, max(1, round(CANVAS * height / width))))
    return np.asarray(squared(mask, settings))


def volume_mask(mask: Volume, settings: Pixels) -> NDArray[np.uint8]:
    """Returns PLANES x H x W. A plane joins all slices near it, so that no thin lesion is lost."""
    inside = np.abs(mask.values) > 0
    starts = np.arange(PLANES) * len(inside) // PLANES
    planes = 255 * np.logical_or.reduceat(inside, starts).astype(np.uint8)
    return np.array([squared(mask.picture(own), settings) for own in planes])


def _drawn(outline: BoxOutline, root: Path, image: str) -> Image.Image:
    shares = outline.corners / (outline.frame or np.tile(_size_of(root / image, as_shown=False), 2))
    if np.abs(shares - 0.5).max() > 0.5 + OVERHANG:
        raise AuditError(
            f"A box of {image!r} lies outside the image. If the images were resized, set "
            "dataset.anatomy.boxes.frame to the side that the coordinates refer to."
        )
    mask = Image.new("L", (CANVAS, CANVAS))
    for box in np.round(shares.clip(0, 1) * CANVAS).astype(int).tolist():
        mask.paste(255, box)
    return mask


def read_mask(path: Path) -> Image.Image:
    try:
        with Image.open(path, formats=IMAGE_FORMATS) as file:
            lossy, picture = file.format == "JPEG", ImageOps.exif_transpose(file)
    except (OSError, Image.DecompressionBombError) as error:
        raise AuditError(
            f"The mask {path} cannot be read ({error}). Replace or remove it."
        ) from error
    values = np.atleast_3d(np.asarray(picture))
    if picture.mode.endswith("A"):
        values = values[..., -1:] if np.ptp(values[..., -1]) else values[..., :-1]
    values = values.max(axis=2)
    return Image.fromarray(values > (values.max() / 2 if lossy else 0)).convert("L")


def _size_of(path: Path, as_shown: bool) -> tuple[int, int]:
    """Returns the upright width and height. Boxes count stored pixels, which may not be square."""
    from shortcut_audit.data.images.dicom import Display, header_of  # pydicom is slow to import

    if "Rows" in (header := header_of(path)):
        return Display(header).size() if as_shown else (header.Columns, header.Rows)
    with Image.open(path, formats=IMAGE_FORMATS) as image:
        # Pillow has already applied a TIFF's orientation to its size.
        orientation = image.getexif().get(ExifTags.Base.Orientation, 1)
        return image.size if image.format == "TIFF" or orientation < 5 else image.size[::-1]
