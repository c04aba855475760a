"""Puts each shift's search and the description of its subset together."""

import pandas as pd

from shortcut_audit.audits.oodselect.audit import OODSelectAudit
from shortcut_audit.audits.oodselect.report.contents import contents
from shortcut_audit.audits.oodselect.report.figures import by_size, lines
from shortcut_audit.audits.oodselect.report.selection import correlations, file_subset_findings
from shortcut_audit.audits.oodselect.results import Results
from shortcut_audit.audits.oodselect.verdict import chosen_size, refusal
from shortcut_audit.audits.protocol import Context, Sections
from shortcut_audit.core.blocks import Block, Heading, Section, Table, Text
from shortcut_audit.core.wording import PERCENT, estimate, number, one
from shortcut_audit.data.config.shifts import title_of

METHOD = (
    "Across a zoo of models trained on the source, accuracy there usually predicts accuracy on the "
    "target. OODSelect searches for target samples on which the opposite holds. r is the "
    "correlation between the two accuracies on the probit scale. Subsets were fitted on some "
    "training runs and chosen on other runs; all numbers here come from a third set of runs. The "
    "null repeats the search with the source accuracies shuffled, and should find nothing. "
    "Mislabelled and ambiguous samples give such subsets without any shift, so a shift is blamed "
    "only for what exceeds the same search on held-out source samples. The search covers the "
    "labelled target samples of all groups that have no sample in the source."
)


def section(audit: OODSelectAudit, context: Context, results: Results) -> Section:
    findings, blocks = list[str](), list[Block]()
    for shift in context.study.shifts:
        tables, selection = results.tables[shift.key], results.selection(shift)
        blocks.append(Heading(title_of(shift)))
        finding = context.reasons("oodselect", shift=shift.key)[0]
        if refusal(selection.summary):
            findings.append(f"{title_of(shift)}: {finding}")
            blocks.append(Text(finding))
        else:
            size = audit.settings.describe.size or chosen_size(selection.summary)
            description, details = contents(context, audit.settings.describe, shift, tables, size)
            findings.append(f"{finding} {description}")
            findings += file_subset_findings(selection.summary)
            blocks += [by_size(selection), correlations(selection.summary), lines(selection, size)]
            blocks += [*_overlaps(selection.overlaps), *details]
        if "model_scores" in tables:
            blocks.append(_model_scores(context, tables["model_scores"]))
    return Section("oodselect", "OODSelect", findings, blocks, [METHOD])


def _overlaps(overlaps: pd.DataFrame) -> list[Table]:
    nearest = overlaps.drop_duplicates("size")
    rows = [
        [f"{size:,}", f"{larger:,}", number(overlap, PERCENT), number(expected, PERCENT)]
        for size, larger, overlap, expected in nearest.itertuples(index=False)
    ]
    caption = "Each size is searched on its own. A real pattern recurs in the next larger subset."
    return [Table(caption, ["Size", "Next size", "Within it", "By chance"], rows)] if rows else []


def _model_scores(context: Context, scores: pd.DataFrame) -> Table:
    rows = [
        [
            context.model_label(model, seed),
            {"all": "The whole pool", "oodselect": "The selected subset"}.get(subset, subset),
            f"{estimates['n'].iloc[0]:,}",
            estimate(one(estimates, metric="accuracy"), PERCENT),
        ]
        for (model, seed, subset), estimates in scores.groupby(
            ["model", "seed", "subset"], sort=False
        )
    ]
    caption = "The study's models. The models that it trains have seen only the source."
    return Table(caption, ["Model", "Subset", "Images", "Accuracy"], rows)


SECTIONS = Sections(section)
