"""Decodes the images of the rows that were kept, and lists all that is left out."""

from pathlib import Path

import pandas as pd

from shortcut_audit.core.tables import read_table, write_table
from shortcut_audit.data.images.shards import build_array
from shortcut_audit.data.texts import text_records
from shortcut_audit.study.dataset import Pixels, Source


def main(
    source: Source,
    pixels: Pixels,
    rows: Path,
    files: Path,
    excluded: Path,
    images: Path | None = None,
    threads: int = 1,
) -> None:
    table = read_table(rows)
    paths = table.loc[table["reason"].isna(), "path"].tolist()
    decoded = build_array(paths, source, pixels, images, threads) if images else text_records(paths)
    write_table(decoded, files)
    write_table(pd.concat([table, decoded])[["path", "reason"]].dropna(subset="reason"), excluded)
