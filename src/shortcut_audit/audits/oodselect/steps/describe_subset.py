"""Chooses the samples that a subset is described from, and tests what it has more of."""

from pathlib import Path

from shortcut_audit.audits.oodselect.comparison import compared_rows
from shortcut_audit.audits.oodselect.config import Comparison
from shortcut_audit.audits.oodselect.enrichment import enrichment
from shortcut_audit.audits.oodselect.verdict import chosen_size, refusal
from shortcut_audit.core.tables import read_table, write_table
from shortcut_audit.data.config.shifts import Shift
from shortcut_audit.data.images.array import open_images


def main(
    shift: Shift,
    comparison: Comparison,
    seed: int,
    samples: Path,
    summary: Path,
    subsets: Path,
    compared: Path,
    enriched: Path,
    images: Path | None = None,
) -> None:
    scores, members = read_table(summary), read_table(subsets)
    size = None if refusal(scores) else comparison.size or chosen_size(scores)
    subset = members.loc[members["size"] == size, "sample_id"]
    rows = compared_rows(read_table(samples), shift, subset, comparison)
    write_table(rows[["sample_id", "path", "group_id", "_selected"]], compared)
    table = enrichment(rows, open_images(images) if images else None, seed)
    write_table(table.assign(shift=shift.key, size=size).astype({"size": "Int64"}), enriched)
