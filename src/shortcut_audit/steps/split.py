"""Splits the rows whose images were decoded."""

from pathlib import Path

from shortcut_audit.core.tables import read_table, write_table
from shortcut_audit.data.splits import with_splits
from shortcut_audit.study.dataset import Split


def main(shares: Split, seed: int, rows: Path, files: Path, samples: Path) -> None:
    table, decoded = read_table(rows), read_table(files)
    kept = table[table["reason"].isna()][decoded["reason"].isna().to_numpy()]
    write_table(with_splits(kept, shares, seed), samples)
