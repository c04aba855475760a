"""Reads a table of boxes, and gives each image the boxes that outline its class."""

import logging
from collections import defaultdict
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from shortcut_audit.core.errors import AuditError, listing
from shortcut_audit.core.text import fold, value_key
from shortcut_audit.data.config.anatomy import Boxes
from shortcut_audit.data.folder import Folder
from shortcut_audit.data.metadata.labels import ANY_OTHER, Classes
from shortcut_audit.data.metadata.paths import without_suffix
from shortcut_audit.data.tables.columns import column, places
from shortcut_audit.data.tables.numbers import numbers

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class BoxOutline:
    corners: NDArray[np.float64]  # One row per box: left, top, right, bottom.
    frame: float | None


def find_boxes(
    samples: pd.DataFrame,
    boxes: Boxes,
    folder: Folder,
    classes: Classes | None,
    decimal: str | None,
) -> dict[int, BoxOutline]:
    table = folder.table(boxes.table, needed=[boxes.image, *(boxes.xywh or boxes.xyxy or ())])
    corners = _corners(table, boxes, decimal)
    rows = _rows_named(column(table, boxes.image)[corners.index], samples["path"])
    if boxes.label:
        labels = column(table, boxes.label)[rows.index]
        fits = _classes_of(labels, boxes.map, classes) == rows.map(
            samples["class_name"].fillna("").map(value_key)
        )
        if len(others := labels[~fits].unique()):
            log.info("Boxes of another class than their image's are not used: %s.", listing(others))
        rows = rows[fits]
    return {
        row: BoxOutline(corners.loc[lines].to_numpy(), boxes.frame)
        for row, lines in rows.groupby(rows).groups.items()
    }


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
    matches = names.astype(object).map(
        lambda name: rows[without_suffix(fold(name).replace("\\", "/"))]
    )
    if (ambiguous := matches.map(len) > 1).any():
        raise AuditError(f"{places(names[ambiguous])}: several images have this name. Give paths.")
    return matches.explode().dropna().astype(int)


def _classes_of(labels: pd.Series, spelling: dict[str, str], classes: Classes | None) -> pd.Series:
    renamed = {value_key(old): value_key(new) for old, new in spelling.items()}
    keys = labels.map(lambda label: renamed.get(value_key(label), value_key(label)))
    if not classes:
        return keys
    class_of = {value_key(v): value_key(name) for name, values in classes.items() for v in values}
    return keys.map(lambda key: class_of.get(key, class_of.get(ANY_OTHER)))
