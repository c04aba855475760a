"""Shows each pair of models side by side, overall and in every subgroup."""

from collections.abc import Iterator

import pandas as pd

from shortcut_audit.audits.compare.audit import CompareAudit
from shortcut_audit.audits.examples import shown
from shortcut_audit.audits.gate.criteria import ACCEPTED, REGRESSION
from shortcut_audit.audits.gate.results import Differences
from shortcut_audit.audits.gate.tables import change_cell, side_by_side, subgroups_of
from shortcut_audit.audits.protocol import Context, Sections
from shortcut_audit.core.blocks import Block, Details, Heading, Section, Table, Text
from shortcut_audit.core.wording import where

METHOD = (
    "Both models are scored on the same images and the same resamples of patients. Each decides at "
    "the threshold that it declares, or else at the other's. A difference is the new model's value "
    "minus the old one's, with its 95% interval. The gate fails if a rate or an AUC is surely "
    "lower, on all images or in any subgroup, after correcting for the number of comparisons."
)
BALANCED = (
    "The classes are balanced across {0}: the images are weighted in every AUC and in the overall "
    "rates. A level of {0} may give up as much of a rate as the old model had there above its "
    "balanced rate."
)
MOST_OTHERS = 12


def section(audit: CompareAudit, context: Context, results: Differences) -> Section:
    blocks: list[Block] = []
    for (model, baseline), rows in results.summary.groupby(["model", "baseline"], sort=False):
        about = {"model": model, "check": REGRESSION.name}
        blocks.append(Heading(f"“{model}” against “{baseline}”", about))
        cases = where(results.cases, model=model, baseline=baseline)
        for task, own in rows.groupby(rows["task"].fillna(""), sort=False):
            gated = results.gated.loc[results.gated.index.intersection(own.index)]
            differing = where(cases, task=task) if task else cases
            parts = [*_gated_blocks(gated, differing), *_other_blocks(own.drop(gated.index))]
            blocks += [Details(task, parts)] if task else parts
        if len(context.images) and len(cases):
            samples = context.samples.sort_values("sample_id")
            strips = [
                (f"Only “{name}” is right", samples[samples["sample_id"].isin(ids)])
                for name, ids in cases.groupby("right", sort=False)["sample_id"]
            ]
            blocks.append(shown(context, strips, f"Where “{model}” and “{baseline}” differ."))
    findings = where(context.result.findings, check=REGRESSION.name)
    briefs = [
        f"{' / '.join(row[['model', 'task']].dropna())}: {row['verdict']}. {row['reason']}"
        for _, row in findings.drop_duplicates(["model", "subject"]).iterrows()
    ]
    briefs += context.reasons(ACCEPTED.name)
    methods = [METHOD]
    if balance := audit.settings.balance:
        methods.append(BALANCED.format(" and ".join(balance)))
    return Section("compare", "Comparison", briefs, blocks, methods)


def _gated_blocks(rows: pd.DataFrame, cases: pd.DataFrame) -> Iterator[Block]:
    model, baseline = rows[["model", "baseline"]].iloc[0]
    gained, lost = ((cases["right"] == name).sum() for name in (model, baseline))
    yield Text(f"Only “{model}” gets {gained:,} images right, and only “{baseline}” {lost:,}.")
    yield side_by_side(rows, f"From “{baseline}” to “{model}”, with the difference.")


def _other_blocks(rows: pd.DataFrame) -> Iterator[Block]:
    others = rows.dropna(subset="low")
    sureness = (others["value"].abs() / (others["high"] - others["low"])).nlargest(MOST_OTHERS)
    if len(others := others.loc[sureness.index]):
        cells = [
            [subgroup, ", ".join(row[["metric", "test", "class_name"]].dropna()), change_cell(row)]
            for subgroup, (_, row) in zip(subgroups_of(others), others.iterrows(), strict=True)
        ]
        caption = "The review's other estimates that differ most surely, without any correction."
        yield Details("The other checks", [Table(caption, ["Subgroup", "Metric", "Change"], cells)])


SECTIONS = Sections(section)
