"""Lists the pairs of samples that are copies of each other."""

from pathlib import Path

from shortcut_audit.core.tables import read_table, write_table
from shortcut_audit.data.duplicates import NO_DUPLICATES, find_duplicates
from shortcut_audit.data.images.array import open_images
from shortcut_audit.data.intake import decoded_rows
from shortcut_audit.data.texts import repeated_texts


def main(rows: Path, files: Path, duplicates: Path, images: Path | None = None) -> None:
    kept = decoded_rows(read_table(rows), read_table(files))
    if not images:
        write_table(repeated_texts(kept), duplicates)
    elif len(array := open_images(images)):
        write_table(find_duplicates(array, kept["sample_id"]), duplicates)
    else:
        write_table(NO_DUPLICATES, duplicates)
