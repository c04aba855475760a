"""Lists the pairs of images that are copies of each other."""

from pathlib import Path

from shortcut_audit.core.tables import read_table, write_table
from shortcut_audit.data.duplicates import find_duplicates
from shortcut_audit.data.images.array import open_images
from shortcut_audit.data.intake import decoded_rows


def main(rows: Path, files: Path, images: Path, duplicates: Path) -> None:
    ids = decoded_rows(read_table(rows), read_table(files))["sample_id"]
    write_table(find_duplicates(open_images(images), ids), duplicates)
