"""Splits the rows whose images were decoded, and warns of leaks before anything is trained."""

import logging
from pathlib import Path

from shortcut_audit.core.tables import read_table, write_table
from shortcut_audit.data.config.dataset import Split
from shortcut_audit.data.intake import decoded_rows
from shortcut_audit.data.leaks import find_leaks, leak_warning
from shortcut_audit.data.splits import with_splits

log = logging.getLogger(__name__)


def main(
    shares: Split, seed: int, rows: Path, files: Path, duplicates: Path, samples: Path, leaks: Path
) -> None:
    pairs = read_table(duplicates)
    table = with_splits(decoded_rows(read_table(rows), read_table(files)), shares, seed, pairs)
    leak_table = find_leaks(table, pairs)
    if warning := leak_warning(table, leak_table):
        log.warning("%s", warning)
    write_table(table, samples)
    write_table(leak_table, leaks)
