"""Decodes the images of the rows that were kept, and lists all that is left out."""

from pathlib import Path

import numpy as np
import pandas as pd

from shortcut_audit.core.files import write_array
from shortcut_audit.core.tables import read_table, write_table
from shortcut_audit.data.config.dataset import Pixels, Source
from shortcut_audit.data.images.files import build_array
from shortcut_audit.data.intake import has_images
from shortcut_audit.data.texts import without_files


def main(
    source: Source,
    pixels: Pixels,
    needs_images: bool,
    rows: Path,
    files: Path,
    excluded: Path,
    images: Path | None = None,
    threads: int = 1,
) -> None:
    table = read_table(rows)
    paths = table.loc[table["reason"].isna(), "path"].tolist()
    if images and has_images(table, needs_images):
        decoded = build_array(paths, source, pixels, images, threads)
    else:
        decoded = without_files(paths)
        if images:
            write_array(np.empty((0, 1, pixels.image_size, pixels.image_size), np.uint8), images)
    write_table(decoded, files)
    write_table(pd.concat([table, decoded])[["path", "reason"]].dropna(subset="reason"), excluded)
