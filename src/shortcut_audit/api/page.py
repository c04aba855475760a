"""The result of one model's review, with the page that shows it."""

from collections.abc import Iterable
from dataclasses import replace
from functools import partial

import pandas as pd

from shortcut_audit.audits.review.report.evidence import METHOD, evidence_blocks, tally
from shortcut_audit.audits.review.review import Predictions, review_model
from shortcut_audit.audits.review.unexamined import unexamined_in_call
from shortcut_audit.core.blocks import Page, Section, Text
from shortcut_audit.core.findings import unexamined_table
from shortcut_audit.core.folders import Arrays
from shortcut_audit.core.limits import Limits
from shortcut_audit.core.requirements import Requirements
from shortcut_audit.core.results import AuditResult
from shortcut_audit.report.board import boards
from shortcut_audit.report.page import render_page


def review_result(
    model: str,
    tasks: Iterable[Predictions],
    limits: Limits,
    requirements: Requirements,
    has_training: bool,
    examples: Arrays | None = None,
) -> AuditResult:
    """`examples` has one image under each edit, if the model itself was run."""
    result = review_model(model, tasks, limits, requirements)
    left = unexamined_table(unexamined_in_call(requirements, has_training, examples is not None))
    unexamined = pd.concat([result.unexamined, left], ignore_index=True)
    return replace(result, unexamined=unexamined, render=partial(_page, examples))


def _page(examples: Arrays | None, result: AuditResult) -> str:
    (model,) = result.verdicts
    blocks = [Text(METHOD), *evidence_blocks(result, model)]
    review = Section("review", "Review", [tally(result, model)], blocks)
    if examples is None:
        return render_page(Page(model, boards(result), [review]))
    from shortcut_audit.audits.review.report.images import edit_pictures  # It imports Matplotlib.

    return render_page(Page(model, boards(result, partial(edit_pictures, examples)), [review]))
