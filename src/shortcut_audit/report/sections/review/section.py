"""Puts each model's findings and their evidence together."""

from collections.abc import Mapping

import pandas as pd

from shortcut_audit.report.blocks import Block, Heading, Section, Table, Text
from shortcut_audit.report.context import Context
from shortcut_audit.report.sections.review import chains, performance
from shortcut_audit.report.sections.review.board import ranked, title_of
from shortcut_audit.report.sections.review.card import model_card
from shortcut_audit.report.sections.review.view import Files
from shortcut_audit.report.wording import estimate, where
from shortcut_audit.study.finished import Finished

METHOD = (
    "Each finding is held against a limit that the study set beforehand. It fails if its interval "
    "lies beyond the limit, passes if it lies within, and is otherwise inconclusive. Where a check "
    "makes several comparisons, their intervals are widened to hold together, and the worst is "
    "shown."
)


def review_section(
    context: Context,
    findings: pd.DataFrame,
    ties: pd.DataFrame,
    files: Files,
    hashes: Mapping[str, list[str]],
) -> Section:
    blocks: list[Block] = [Text(METHOD)]
    briefs = []
    for model in context.study.models:
        name, own = model.name, ranked(where(findings, model=model.name))
        tally = own["verdict"].value_counts(sort=False)
        briefs.append(f"The findings on {name}: {', '.join(f'{n} {v}' for v, n in tally.items())}.")
        blocks += [Heading(f"{name}: findings"), _findings(own)]
        if chain := list(chains.chain_blocks(name, own, ties, files)):
            blocks += [Heading(f"{name}: attributes"), Text(chains.METHOD), *chain]
        threshold = model.threshold if isinstance(model, Finished) else None
        blocks += [
            Heading(f"{name}: subgroups, edits and failures"),
            *performance.subgroup_tables(name, files),
            *performance.sensitivity_table(name, files),
            *performance.failures(context, name, threshold, files),
            Heading(f"{name}: model card"),
            model_card(context, model, files, hashes.get(name, [])),
        ]
    if context.study.redrawn:
        blocks += [Heading("Redrawn images"), *chains.redrawn_blocks(context, files)]
    return Section("review", "Review", briefs, blocks)


def _findings(findings: pd.DataFrame) -> Table:
    rows = [
        [
            title_of(row),
            row["verdict"],
            estimate(row) if pd.notna(row["value"]) else "none",
            f"{row['limit']:g}",
            row["reason"],
        ]
        for _, row in findings.iterrows()
    ]
    return Table("As in findings.parquet.", ["Check", "Verdict", "Value", "Limit", "Why"], rows)
