"""Finds each sample's mask file, or its boxes."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from shortcut_audit.core.errors import AuditError
from shortcut_audit.core.text import fold, value_key
from shortcut_audit.data.folder import FileRecord, Folder
from shortcut_audit.data.formats import FORMATS
from shortcut_audit.data.metadata.labels import ANY_OTHER, Classes
from shortcut_audit.data.metadata.paths import fill_template, locate, without_suffix
from shortcut_audit.data.tables.columns import column, places
from shortcut_audit.data.tables.numbers import numbers
from shortcut_audit.study.anatomy import Anatomy, Boxes
from shortcut_audit.study.dataset import DOMAIN, Origin, Source


@dataclass(frozen=True)
class BoxOutline:
    corners: NDArray[np.float64]  # A row a box: left, top, right, bottom.
    frame: float | None


# A path is that of a mask, within the study's root.
Outline = str | BoxOutline


def find_outlines(
    samples: pd.DataFrame, source: Source, given: Anatomy | None
) -> tuple[dict[int, Outline], list[FileRecord]]:
    """By row, and the tables that were read. A format's own anatomy may be absent; `given` not."""
    outlines: dict[int, Outline] = {}
    records: list[FileRecord] = []
    for origin, below, own in _origins(samples, source):
        anatomy = given or FORMATS[origin.format].anatomy
        if not source.root or not (anatomy.masks or anatomy.boxes):
            continue
        # A study's own paths start at its root, and a format's at its part.
        below = Path() if given else below
        folder = Folder(source.root / below, origin.encoding)
        if anatomy.masks:
            paths = _mask_paths(own["path"], anatomy.masks, folder, origin.allow_outside_root)
            outlines |= {row: (below / path).as_posix() for row, path in paths.items()}
        elif anatomy.boxes and (given or folder.find(anatomy.boxes.table)):
            classes = FORMATS[origin.format].complete(origin).classes
            outlines |= _boxes(own, anatomy.boxes, folder, classes, origin.decimal)
        records += [record._replace(path=f"{below}/{record.path}") for record in folder.records]
    if given and (given.masks or given.boxes) and not outlines:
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


def _mask_paths(paths: pd.Series, template: str, folder: Folder, allow_outside: bool) -> pd.Series:
    files = [PurePosixPath(without_suffix(path)) for path in paths.tolist()]
    fields = {"stem": [file.name for file in files], "folder": [str(file.parent) for file in files]}
    folders, wanted = fill_template(pd.DataFrame(fields, paths.index, dtype="str"), template)
    problems: list[str] = []
    found, exists = locate(wanted.rename("masks"), folders, folder, allow_outside, problems)
    if len(shared := found[exists & found.duplicated()]):
        problems.append(f"{shared.iloc[0]!r} would be the mask of several images. Add {{folder}}.")
    if problems:
        raise AuditError(f"dataset.anatomy: {' '.join(problems)}")
    return found[exists]


def _boxes(
    samples: pd.DataFrame,
    boxes: Boxes,
    folder: Folder,
    classes: Classes | None,
    decimal: str | None,
) -> dict[int, Outline]:
    names = boxes.xywh or boxes.xyxy or ()
    table = folder.table(boxes.table, needed=[boxes.image, *names])
    corners = pd.concat([numbers(column(table, name), decimal) for name in names], axis=1).dropna()
    table, corners = table.loc[corners.index], corners.to_numpy(copy=True)
    if boxes.xywh:
        corners[:, 2:] += corners[:, :2]
    images = column(table, boxes.image)
    if (empty := (corners[:, 2:] <= corners[:, :2]).any(axis=1)).any():
        raise AuditError(f"{places(images[empty])}: the box has no area. Is it `xywh` or `xyxy`?")

    rows_named: dict[str, list[int]] = defaultdict(list)
    for row, path in samples["path"].items():
        parts = without_suffix(fold(path)).split("/")
        for start in range(len(parts)):
            rows_named["/".join(parts[start:])].append(row)
    found = images.map(lambda name: rows_named[without_suffix(fold(name).replace("\\", "/"))])
    if (unclear := found.map(len) > 1).any():
        raise AuditError(f"{places(images[unclear])}: several images have this name. Give paths.")

    # A box counts only where it outlines the finding that gave the image its class.
    class_of = {value_key(v): name for name, values in (classes or {}).items() for v in values}
    spelling = {value_key(old): new for old, new in boxes.map.items()}
    labels = column(table, boxes.label).map(value_key) if boxes.label else [None] * len(table)
    own: dict[int, list[int]] = defaultdict(list)
    for position, (rows, label) in enumerate(zip(found, labels, strict=True)):
        key = label and value_key(spelling.get(label, label))
        name = key and class_of.get(key, class_of.get(ANY_OTHER, "" if classes else key))
        for row in rows:
            if name is None or value_key(name) == value_key(str(samples.at[row, "class_name"])):
                own[row].append(position)
    return {row: BoxOutline(corners[positions], boxes.frame) for row, positions in own.items()}
