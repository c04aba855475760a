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
            paths = _mask_paths(
                part_samples["path"], anatomy.masks, folder, origin.allow_outside_root
            )
            outlines |= {row: (part_root / path).as_posix() for row, path in paths.items()}
        elif anatomy.boxes and (configured or folder.find(anatomy.boxes.table)):
            classes = FORMATS[origin.format].complete(origin).classes
            outlines |= find_boxes(part_samples, anatomy.boxes, folder, classes, origin.decimal)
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


def _mask_paths(paths: pd.Series, template: str, folder: Folder, allow_outside: bool) -> pd.Series:
    files = [PurePosixPath(without_suffix(path)) for path in paths.tolist()]
    fields = {"stem": [file.name for file in files], "folder": [str(file.parent) for file in files]}
    folders, wanted = fill_template(pd.DataFrame(fields, paths.index, dtype="str"), template)
    problems: list[str] = []
    mask_paths, exists = locate(wanted.rename("masks"), folders, folder, allow_outside, problems)
    if len(shared := mask_paths[exists & mask_paths.duplicated()]):
        problems.append(f"{shared.iloc[0]!r} would be the mask of several images. Add {{folder}}.")
    if problems:
        raise AuditError(f"dataset.anatomy: {' '.join(problems)}")
    return mask_paths[exists]
