"""A selection's tables, each in a file of its name."""

from dataclasses import fields
from pathlib import Path

from shortcut_audit.audits.oodselect.selection import Selection
from shortcut_audit.core.tables import write_table


def write_tables(selection: Selection, folder: Path) -> None:
    for field in fields(selection):
        write_table(getattr(selection, field.name), folder / f"{field.name}.parquet")
