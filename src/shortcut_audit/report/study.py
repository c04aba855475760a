"""The page of a study: each model's verdict, and then a section for each audit."""

from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd

from shortcut_audit.audits.protocol import Context
from shortcut_audit.audits.registry import sections_of
from shortcut_audit.core.blocks import Page, Section
from shortcut_audit.report.board import boards
from shortcut_audit.report.sections.checklists import checklist_section
from shortcut_audit.report.sections.provenance import provenance_section
from shortcut_audit.study.schema import Study


def study_page(
    study: Study,
    context: Context,
    results: Mapping[str, Any],
    data_sections: Sequence[Section],
    record: dict[str, Any],
) -> Page:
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
        *data_sections,
        *(
            module.appendix(audit, context, results[audit.name])
            for audit, module in modules
            if module.appendix
        ),
        provenance_section(study, record),
    ]
    appendix.append(checklist_section([*body, *appendix]))
    first_screen = boards(context.result, pictures)
    return Page(study.name, first_screen, body, appendix, context.synthetic, has_browser=True)
