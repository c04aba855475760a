"""The report of a study or a call: each model's verdict, and then a section for each audit."""

import re
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any

import pandas as pd
from jinja2 import Environment, FileSystemLoader, StrictUndefined

from shortcut_audit.audits.protocol import Context
from shortcut_audit.audits.registry import sections_of
from shortcut_audit.core.blocks import Page, Section
from shortcut_audit.data.description import DataDescription
from shortcut_audit.report.board import boards
from shortcut_audit.report.sections.checks import checks_section
from shortcut_audit.report.sections.data import data_section
from shortcut_audit.report.sections.provenance import checklist_section, provenance_section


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


def study_page(context: Context, results: Mapping[str, Any], description: DataDescription) -> Page:
    study = context.study
    modules = [(audit, sections_of(audit.name)) for audit in study.planned]

    def sections(decisive: bool) -> list[Section]:
        return [
            module.section(audit, context, results[audit.name])
            for audit, module in modules
            if audit.is_decisive == decisive
        ]

    def pictures(finding: pd.Series) -> list[tuple[str, str]]:
        return [
            picture
            for audit, module in modules
            if module.pictures
            for picture in module.pictures(audit, context, results[audit.name], finding)
        ]

    body = [*sections(decisive=True), *sections(decisive=False)]
    appendix = [
        data_section(context, description),
        checks_section(context, description),
        *(
            module.appendix(audit, context, results[audit.name])
            for audit, module in modules
            if module.appendix
        ),
        provenance_section(study, context.record),
    ]
    appendix.append(checklist_section([*body, *appendix]))
    first_screen = boards(context.result, pictures)
    return Page(study.name, first_screen, body, appendix, context.synthetic)
