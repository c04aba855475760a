"""Turns the dataset's metadata into rows with our columns."""

from pathlib import Path

from shortcut_audit.core.tables import write_table
from shortcut_audit.data.config.dataset import Source
from shortcut_audit.data.folder import records_table
from shortcut_audit.data.metadata.harmonise import harmonise


def main(source: Source, needs_images: bool, rows: Path, tables: Path, threads: int = 1) -> None:
    harmonised, records = harmonise(source, threads, needs_images)
    write_table(harmonised, rows)
    write_table(records_table(records), tables)
