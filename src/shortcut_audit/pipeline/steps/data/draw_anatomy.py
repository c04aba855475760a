"""Writes the masks beside the images. Where the data has none, the array has no rows."""

from pathlib import Path

import numpy as np

from shortcut_audit.core.tables import read_table, write_table
from shortcut_audit.core.workspace import progress
from shortcut_audit.data.anatomy import find_outlines, mask_of
from shortcut_audit.data.config.anatomy import Anatomy
from shortcut_audit.data.config.dataset import Pixels, Source
from shortcut_audit.data.folder import record_of, records_table
from shortcut_audit.data.images.array import write_images


def main(
    source: Source, pixels: Pixels, anatomy: Anatomy | None, samples: Path, masks: Path, files: Path
) -> None:
    table, root, side = read_table(samples), source.root or Path(), pixels.image_size
    outlines, records = find_outlines(table, source, anatomy)
    paths, blank = table["path"].tolist() if outlines else [], np.zeros((side, side), np.uint8)
    drawn = (
        (mask_of(outlines[row], root, path, pixels) if row in outlines else blank)[None, None]
        for row, path in progress(enumerate(paths), len(paths), "drawing masks")
    )
    write_images(drawn, (len(paths), 1, side, side), masks)
    records += [record_of(root, path) for path in outlines.values() if isinstance(path, str)]
    write_table(records_table(records), files)
