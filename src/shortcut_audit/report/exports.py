"""Saves a page's figures as vector files and its tables as CSV, for a paper."""

from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path

import pandas as pd

from shortcut_audit.core.blocks import Block, Details, Gallery, Heading, Page, Plot, Table
from shortcut_audit.core.files import atomic, write_text
from shortcut_audit.core.tables import write_csv
from shortcut_audit.report.page import rendered


def export(page: Page, figures: Path, tables: Path) -> None:
    """The files are numbered within their section, and captions.csv says what each is."""
    parts = {"verdict": [board.rates for board in page.boards if board.rates]}
    sections = {section.key: section.blocks for section in [*page.sections, *page.appendix]}
    captions: dict[Path, list[tuple[str, str, str]]] = {figures: [], tables: []}
    for key, blocks in (parts | sections).items():
        numbers = Counter[type]()
        for heading, block in _exported(blocks):
            numbers[type(block)] += 1
            number = numbers[type(block)]
            if isinstance(block, Table):
                _save_table(block, file := tables / f"{key}-{number}.csv")
            elif isinstance(block, Plot):
                _save_plot(block, file := figures / f"{key}-{number}.pdf", page.synthetic)
            else:
                file = figures / f"{key}-images-{number}.svg"
                write_text(rendered("gallery.svg", gallery=block, synthetic=page.synthetic), file)
            captions[file.parent].append((file.name, heading, block.caption))
    for folder, rows in captions.items():
        write_csv(
            pd.DataFrame(rows, columns=["file", "heading", "caption"]), folder / "captions.csv"
        )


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


def _save_table(table: Table, file: Path) -> None:
    # A spreadsheet reads a number only with the plain minus sign.
    cells = pd.DataFrame(table.rows, columns=table.header, dtype="str")
    write_csv(cells.replace("^\N{MINUS SIGN}(?=[\\d.]+$)", "-", regex=True), file)


def _save_plot(plot: Plot, file: Path, is_synthetic: bool) -> None:
    if is_synthetic:
        plot.figure.text(1, 0, "Synthetic data", ha="right", va="bottom", size="x-small")
    with atomic(file) as scratch:
        plot.figure.savefig(scratch, metadata={"Title": plot.caption, "CreationDate": None})
