"""Puts the sections on one HTML page, and their plots into files."""

import re
from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from shortcut_audit.core.blocks import Page, Plot
from shortcut_audit.core.files import atomic


def render_page(page: Page) -> str:
    environment = Environment(
        loader=FileSystemLoader(Path(__file__).parent / "templates"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["kind"] = lambda block: type(block).__name__
    environment.filters["without_interval"] = _without_interval
    return environment.get_template("page.html").render(vars(page))


def save_figures(page: Page, folder: Path) -> None:
    """Saves each plot as a PDF, numbered within its section."""
    folder.mkdir(parents=True, exist_ok=True)
    for section in page.sections:
        plots = [block for block in section.blocks if isinstance(block, Plot)]
        for number, plot in enumerate(plots, start=1):
            if page.synthetic:
                plot.figure.supxlabel("Synthetic data", x=1, ha="right", size="small")
            with atomic(folder / f"{section.key}-{number}.pdf") as scratch:
                plot.figure.savefig(scratch, metadata={"Title": plot.caption, "CreationDate": None})


def _without_interval(cell: str) -> tuple[str, str]:
    """Splits a cell into its value and its interval, so that a line can break between them."""
    match = re.fullmatch(r"(\S+) (\(\S+ to \S+\))", cell)
    return (match[1], match[2]) if match else (cell, "")
