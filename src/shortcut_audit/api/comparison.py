"""Compares two models' scores in memory, with the computations of the pipeline."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import partial

import pandas as pd

from shortcut_audit.audits.compare.checks import judged
from shortcut_audit.audits.compare.pairing import Differences, differences
from shortcut_audit.audits.compare.section import comparison_section
from shortcut_audit.audits.review.review import Predictions, review_model
from shortcut_audit.core.blocks import Page
from shortcut_audit.core.findings import Unexamined, ranked, unexamined_table
from shortcut_audit.core.limits import Limits, Requirements
from shortcut_audit.core.results import AuditResult
from shortcut_audit.report.board import boards
from shortcut_audit.report.page import render_page

ONLY_COMPARED = Unexamined(
    "Whether either model is good enough: they were only compared with each other.",
    "Give the new model's scores to `audit_predictions`.",
)
SENTENCES = {
    "fail": "is worse than the one that it is compared with",
    "inconclusive": "is not shown to be worse, but these images cannot rule that out",
    "pass": "loses nothing that matters against the one that it is compared with",
}


def comparison_result(
    models: Mapping[str, Iterable[Predictions]], limits: Limits, requirements: Requirements
) -> AuditResult:
    """`models` has the new model, and then the old one."""
    reviews, summaries = {}, {}
    for name, tasks in models.items():
        review = review_model(name, tasks, limits, requirements, is_compared=True)
        tables, summaries[name] = review.tables, review.summary
        decisions = tables["decisions"].reset_index(names="sample_id")
        reviews[name] = {**tables, "decisions": decisions}
    model, baseline = models
    found = differences(model, baseline, reviews)
    result = judged(found.summary, limits)
    unexamined = pd.concat(
        [result.unexamined, unexamined_table([ONLY_COMPARED])], ignore_index=True
    )
    return AuditResult(
        ranked(result.findings),
        unexamined,
        found.summary,
        {"cases": found.cases},
        partial(_page, found, summaries[model]),
    )


def _page(found: Differences, review: pd.DataFrame, result: AuditResult) -> str:
    (model,) = result.verdicts
    sentence = f"The model “{model}” {SENTENCES[result.verdict]}."
    # The board lists each task with the new model's own rates.
    board = replace(boards(replace(result, summary=review))[0], sentence=sentence)
    return render_page(Page(model, [board], [comparison_section(result, found)]))
