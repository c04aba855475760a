"""Puts the sections on one HTML page."""

import re
from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from shortcut_audit.report.blocks import Section
from shortcut_audit.report.context import Context


def render_page(context: Context, sections: list[Section], appendix: Section) -> str:
    environment = Environment(
        loader=FileSystemLoader(Path(__file__).parent / "templates"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["kind"] = lambda block: type(block).__name__
    environment.filters["without_interval"] = _without_interval
    return environment.get_template("page.html").render(
        name=context.study.name, synthetic=context.synthetic, sections=sections, appendix=appendix
    )


def _without_interval(cell: str) -> tuple[str, str]:
    """A cell's value and its interval, so that a line breaks between the two."""
    found = re.fullmatch(r"(\S+) (\(\S+ to \S+\))", cell)
    return (found[1], found[2]) if found else (cell, "")
