"""Puts each model's findings and their evidence together."""

import pandas as pd

from shortcut_audit.audits.protocol import Context, Sections
from shortcut_audit.audits.review.audit import ReviewAudit
from shortcut_audit.audits.review.report.card import model_card
from shortcut_audit.audits.review.report.evidence import METHODS, evidence_blocks, tally
from shortcut_audit.audits.review.report.images import (
    captioned,
    counterfactual_blocks,
    edit_pictures,
    example_pairs,
    failures,
)
from shortcut_audit.audits.review.results import Results
from shortcut_audit.core.blocks import Block, Heading, Section
from shortcut_audit.core.wording import quoted


def section(audit: ReviewAudit, context: Context, results: Results) -> Section:
    blocks: list[Block] = []
    for name in context.study.audited:
        blocks += evidence_blocks(context.result, name, results.curves[name])
        if len(context.images) and not context.study.dataset.tasks:
            blocks += failures(context, name, results, audit.settings.show_paths)
    if audit.counterfactual_specs:
        blocks += [
            Heading("The review's counterfactuals"),
            *counterfactual_blocks(audit, context, results),
        ]
    briefs = [tally(context.result, name) for name in context.study.audited]
    return Section("review", "Review", briefs, blocks, METHODS)


def appendix(audit: ReviewAudit, context: Context, results: Results) -> Section:
    blocks: list[Block] = []
    for name in context.study.audited:
        blocks += [Heading(f"“{name}”: model card"), model_card(context, name, results)]
    finding = f"The verdicts hold only for {quoted(context.study.audited)} as described here."
    return Section("models", "Models", [finding], blocks)


def pictures(
    audit: ReviewAudit, context: Context, results: Results, finding: pd.Series
) -> list[tuple[str, str]]:
    """One image without and with the edit that a finding rests on, for the first screen."""
    if finding["check"] != "reliance" or pd.isna(finding["level"]):
        return edit_pictures(results.examples.get(finding["model"], {}), finding)
    pair = finding[["reference", "level"]].tolist()
    images = example_pairs(audit, context, results, finding["subject"], pair, 1)
    return captioned(images, [f"{finding['subject']} {pair[0]}", f"edited to {pair[1]}"])


SECTIONS = Sections(section, appendix=appendix, pictures=pictures)
