"""The report of `audit_predictions`."""

from shortcut_audit.audits.review.report.evidence import METHOD, evidence_blocks, tally
from shortcut_audit.core.blocks import Page, Section, Text
from shortcut_audit.core.results import AuditResult
from shortcut_audit.report.board import boards
from shortcut_audit.report.page import render_page


def predictions_report(result: AuditResult) -> str:
    (model,) = result.verdicts
    blocks = [Text(METHOD), *evidence_blocks(result, model)]
    review = Section("review", "Review", [tally(result, model)], blocks)
    return render_page(Page(model, boards(result), [review]))
