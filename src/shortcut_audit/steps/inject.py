"""Chooses the images that carry the marker at one injection rate."""

from pathlib import Path

from shortcut_audit.audits.injection import inject
from shortcut_audit.core.tables import read_table, write_table


def main(
    inject_p: int, marked_class: str | None, seed: int, samples: Path, injection: Path
) -> None:
    write_table(inject(read_table(samples), inject_p, marked_class, seed), injection)
