"""Puts the sections on one HTML page."""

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
    return environment.get_template("page.html").render(
        name=context.study.name, synthetic=context.synthetic, sections=sections, appendix=appendix
    )
