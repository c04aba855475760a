"""Fills the templates."""

import re
from functools import cache
from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from shortcut_audit.core.blocks import Page


def render_page(page: Page) -> str:
    return rendered("page.html", **vars(page))


def rendered(template: str, **values: object) -> str:
    return _environment().get_template(template).render(values)


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=FileSystemLoader(Path(__file__).parent / "templates"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["kind"] = lambda block: type(block).__name__
    environment.filters["without_interval"] = _without_interval
    return environment


def _without_interval(cell: str) -> tuple[str, str]:
    """Splits a cell into its value and its interval, so that a line can break between them."""
    match = re.fullmatch(r"(\S+) (\(\S+ to \S+\))", cell)
    return (match[1], match[2]) if match else (cell, "")
