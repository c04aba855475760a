"""Decodes the samples from their originals, for a model that takes another size."""

from pathlib import Path

from shortcut_audit.core.tables import read_table
from shortcut_audit.data.config.dataset import Pixels, Source
from shortcut_audit.data.images.files import build_array


def main(
    source: Source, pixels: Pixels, size: int, files: Path, images: Path, threads: int = 1
) -> None:
    # Every array has the row order of the samples, so none may be left out here.
    settings = pixels.model_copy(update={"image_size": size, "max_unreadable": 0})
    paths = read_table(files).query("reason.isna()")["path"].tolist()
    build_array(paths, source, settings, images, threads)
