"""Runs OODSelect on the zoo of one shift."""

import logging
from collections.abc import Sequence
from pathlib import Path

from shortcut_audit.audits.oodselect.config import Search
from shortcut_audit.audits.oodselect.files.selections import subsets_in_pool, write_selections
from shortcut_audit.audits.oodselect.files.tables import write_tables
from shortcut_audit.audits.oodselect.files.zoos import read_zoo
from shortcut_audit.audits.oodselect.selection import select
from shortcut_audit.audits.oodselect.verdict import refusal
from shortcut_audit.core.tables import read_table

log = logging.getLogger(__name__)


def main(
    dataset: str,
    shift: str,
    search: Search,
    files: list[Path],
    seed: int,
    samples: Path,
    zoo: Path,
    tables: Sequence[Path],
    selections: Path,
) -> None:
    loaded = read_zoo(zoo)
    file_subsets = subsets_in_pool(files, read_table(samples), loaded.samples)
    selection = select(loaded, search, seed, file_subsets, shift)
    if message := refusal(selection.summary):
        log.warning("%s", message)
    write_tables(selection, tables[0].parent)
    write_selections(selection.subsets, loaded.samples, dataset, selections)
