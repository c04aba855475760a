"""Chooses the images that carry the marker at one injection rate."""

from pathlib import Path

from shortcut_audit.core.tables import read_table, write_table
from shortcut_audit.edits.config import Rates
from shortcut_audit.edits.injection import inject


def main(rates: Rates, marked_class: str | None, seed: int, samples: Path, injection: Path) -> None:
    write_table(inject(read_table(samples), rates, marked_class, seed), injection)
