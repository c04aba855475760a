"""Finds each sample's mask file, or its boxes."""

from collections.abc import Iterator
from pathlib import Path, PurePosixPath

import pandas as pd

from shortcut_audit.core.errors import AuditError
from shortcut_audit.data.anatomy.boxes import BoxOutline, find_boxes
from shortcut_audit.data.config.anatomy import Anatomy
from shortcut_audit.data.config.dataset import DOMAIN, Origin, Source
from shortcut_audit.data.folder import FileRecord, Folder
from shortcut_audit.data.formats import FORMATS
from shortcut_audit.data.metadata.paths import fill_template, locate, without_suffix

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
            outlines |= find_boxes(own, anatomy.boxes, folder, classes, origin.decimal)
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
