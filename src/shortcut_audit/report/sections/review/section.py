"""Puts each model's findings and their evidence together."""

from collections.abc import Mapping

from shortcut_audit.report.blocks import Block, Heading, Section, Text
from shortcut_audit.report.context import Context
from shortcut_audit.report.sections.review.card import model_card
from shortcut_audit.report.sections.review.evidence import METHOD, evidence_blocks, tally
from shortcut_audit.report.sections.review.images import failures, redrawn_blocks
from shortcut_audit.report.sections.review.view import Files


def review_section(context: Context, files: Files, hashes: Mapping[str, list[str]]) -> Section:
    blocks: list[Block] = [Text(METHOD)]
    for model in context.study.models:
        blocks += evidence_blocks(context.result, model.name)
        if len(context.images) and not context.study.dataset.tasks:
            blocks += failures(context, model.name, files)
        blocks.append(Heading(f"{model.name}: model card"))
        blocks.append(model_card(context, model, files, hashes.get(model.name, [])))
    if context.study.redrawn:
        blocks += [Heading("Redrawn images"), *redrawn_blocks(context, files)]
    briefs = [tally(context.result, model.name) for model in context.study.models]
    return Section("review", "Review", briefs, blocks)
