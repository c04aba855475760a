"""Saves a page's figures as vector files and its tables as CSV, for a paper."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path

import pandas as pd

from shortcut_audit.core.blocks import Block, Details, Gallery, Heading, Page, Plot, Table
from shortcut_audit.core.files import atomic, write_text
from shortcut_audit.core.tables import write_csv
from shortcut_audit.report.page import rendered

SUFFIXES = {Table: "csv", Plot: "pdf", Gallery: "svg"}
# A file is named by this many letters of its heading.
LONGEST_NAME = 60
NUMBER = r"[+\N{MINUS SIGN}]?\d[\d,]*(?:\.\d+)?%?"
ESTIMATE = rf"^({NUMBER})(?: \(({NUMBER}) to ({NUMBER})\))?[,;]?(?: (.*))?$"


def export(page: Page, figures: Path, tables: Path) -> None:
    """The files are named by their section and heading, and captions.csv says what each is."""
    parts: dict[str, list[Block]] = {"verdict": []}
    for board in page.boards:
        parts["verdict"] += [Heading(board.key), *filter(None, [board.rates])]
        for card in board.cards:
            parts["verdict"] += [Heading(card.key), *filter(None, [card.picture])]
    parts |= {section.key: section.blocks for section in [*page.sections, *page.appendix]}
    captions: dict[Path, list[tuple[str, str, str]]] = {figures: [], tables: []}
    taken = Counter[Path]()
    for key, blocks in parts.items():
        for heading, block in _exported(blocks):
            stem = "-".join(re.findall("[a-z0-9]+", f"{key} {heading}".lower()))[:LONGEST_NAME]
            folder = tables if isinstance(block, Table) else figures
            file = folder / f"{stem}.{SUFFIXES[type(block)]}"
            taken[file] += 1
            file = file.with_stem(f"{stem}_{taken[file]}") if taken[file] > 1 else file
            _save(block, file, page.synthetic)
            captions[folder].append((file.name, heading, block.caption))
    for folder, rows in captions.items():
        table = pd.DataFrame(rows, columns=["file", "heading", "caption"])
        write_csv(table, folder / "captions.csv")


def _exported(
    blocks: Iterable[Block], heading: str = ""
) -> Iterator[tuple[str, Table | Plot | Gallery]]:
    for block in blocks:
        if isinstance(block, Heading):
            heading = block.text
        elif isinstance(block, Details):
            yield from _exported(block.blocks, f"{heading}: {block.title}".removeprefix(": "))
        elif isinstance(block, Table | Plot | Gallery):
            yield heading, block


def _save(block: Table | Plot | Gallery, file: Path, is_synthetic: bool) -> None:
    if isinstance(block, Table):
        columns = pd.DataFrame(block.rows, columns=block.header, dtype="str").items()
        write_csv(pd.concat([_with_numbers(cells) for _, cells in columns], axis=1), file)
    elif isinstance(block, Gallery):
        write_text(rendered("gallery.svg", gallery=block, synthetic=is_synthetic), file)
    else:
        if is_synthetic:
            block.figure.text(1, 0, "Synthetic data", ha="right", va="bottom", size="x-small")
        with atomic(file) as scratch:
            block.figure.savefig(scratch, metadata={"Title": block.caption, "CreationDate": None})


def _with_numbers(cells: pd.Series) -> pd.DataFrame:
    """Splits a column of estimates into their values, both ends, and any further words."""
    parts = cells.str.extract(ESTIMATE)
    is_plain = (cells == "") | (parts[0].notna() & parts[3].isna())
    if not (parts[1].notna().any() or is_plain.all()):
        return cells.to_frame()
    numbers = parts[[0, 1, 2]].map(_number, na_action="ignore")
    split = numbers.assign(note=parts[3].where(parts[0].notna(), cells).replace("", None))
    names = [f"{cells.name}{part}" for part in ("", ", low", ", high", ", note")]
    return split.set_axis(names, axis=1).loc[:, [True, *split.notna().any().iloc[1:]]]


def _number(text: str) -> float:
    """A percentage becomes a share."""
    return float(text.replace("\N{MINUS SIGN}", "-").replace(",", "").replace("%", "e-2"))
