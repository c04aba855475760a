"""The result of one model's review, with the page that shows it."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import pandas as pd

from shortcut_audit.audits.discovery.results import Results
from shortcut_audit.audits.review.report.evidence import METHODS, evidence_blocks, tally
from shortcut_audit.audits.review.review import Predictions, review_model
from shortcut_audit.audits.review.unexamined import unexamined_in_call
from shortcut_audit.core.blocks import Page, Section
from shortcut_audit.core.findings import unexamined_table
from shortcut_audit.core.limits import Limits, Requirements
from shortcut_audit.core.results import AuditResult
from shortcut_audit.core.storage import Arrays
from shortcut_audit.report.board import Pictures, boards
from shortcut_audit.report.page import render_page


def review_result(
    model: str,
    tasks: Iterable[Predictions],
    limits: Limits,
    requirements: Requirements,
    has_training: bool,
    has_images: bool = False,
) -> AuditResult:
    result = review_model(model, tasks, limits, requirements)
    left = unexamined_table(unexamined_in_call(requirements, has_training, has_images))
    unexamined = pd.concat([result.unexamined, left], ignore_index=True)
    return replace(result, unexamined=unexamined, render=_page)


def page_with_images(examples: Arrays, found: Results, result: AuditResult) -> str:
    """`examples` has one image under each edit."""
    # These import Matplotlib, which the page of a table does not wait for.
    from shortcut_audit.audits.discovery.section import discovery_section, finding_pictures
    from shortcut_audit.audits.review.report.images import edit_pictures

    def pictures(finding: pd.Series) -> list[tuple[str, str]]:
        return [*edit_pictures(examples, finding), *finding_pictures(found, finding)]

    return _page(result, pictures, [discovery_section(result, found)] if found else [])


def _page(
    result: AuditResult, pictures: Pictures = lambda _: [], sections: Sequence[Section] = ()
) -> str:
    (model,) = result.verdicts
    blocks = list(evidence_blocks(result, model, result.tables["curves"]))
    review = Section("review", "Review", [tally(result, model)], blocks, METHODS)
    return render_page(Page(model, boards(result, pictures), [review, *sections]))
