"""Shows each pair of models side by side, overall and in every subgroup."""

from collections.abc import Iterator

import pandas as pd

from shortcut_audit.audits.compare.audit import CompareAudit
from shortcut_audit.audits.compare.checks import MAIN_KINDS
from shortcut_audit.audits.compare.config import GATED
from shortcut_audit.audits.compare.criteria import ACCEPTED, REGRESSION
from shortcut_audit.audits.compare.results import Differences
from shortcut_audit.audits.examples import shown
from shortcut_audit.audits.protocol import Context, Sections
from shortcut_audit.core.blocks import Block, Details, Heading, Section, Table, Text
from shortcut_audit.core.wording import SIGNED, estimate, number, where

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
TITLES = {"sensitivity": "Sensitivity", "specificity": "Specificity", "auc": "AUC"}
MOST_OTHERS = 12


def section(audit: CompareAudit, context: Context, results: Differences) -> Section:
    blocks: list[Block] = []
    for (model, baseline), rows in results.summary.groupby(["model", "baseline"], sort=False):
        blocks.append(Heading(f"“{model}” against “{baseline}”"))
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
    findings = where(context.result.findings, check=REGRESSION.name).drop_duplicates(
        ["model", "subject"]
    )
    briefs = [
        f"{' / '.join(row[['model', 'task']].dropna())}: {row['verdict']}. {row['reason']}"
        for _, row in findings.iterrows()
    ]
    briefs += where(context.result.findings, check=ACCEPTED.name)["reason"].unique().tolist()
    methods = [METHOD]
    if balance := audit.settings.balance:
        methods.append(BALANCED.format(" and ".join(balance)))
    return Section("compare", "Comparison", briefs, blocks, methods)


def _gated_blocks(rows: pd.DataFrame, cases: pd.DataFrame) -> Iterator[Block]:
    model, baseline = rows[["model", "baseline"]].iloc[0]
    gained, lost = ((cases["right"] == name).sum() for name in (model, baseline))
    yield Text(f"Only “{model}” gets {gained:,} images right, and only “{baseline}” {lost:,}.")
    # A level with next to no case may be an identifier.
    measured, cells = rows[rows["kind"].isin(MAIN_KINDS)].dropna(subset="low"), []
    measured = measured.drop_duplicates(["attribute", "level", "class_name", "metric"])
    classes = measured["class_name"].dropna().unique()
    names = measured["class_name"].fillna(classes[0] if len(classes) == 1 else "all")
    for (subgroup, name), own in measured.groupby([_subgroups(measured), names], sort=False):
        by_metric = {row["metric"]: _cell(row) for _, row in own.iterrows()}
        cells.append([subgroup, name, *(by_metric.get(metric, "") for metric in GATED)])
    caption = f"From “{baseline}” to “{model}”, with the difference."
    yield Table(caption, ["Subgroup", "Class", *TITLES.values()], cells)


def _other_blocks(rows: pd.DataFrame) -> Iterator[Block]:
    others = rows.dropna(subset="low")
    sureness = (others["value"].abs() / (others["high"] - others["low"])).nlargest(MOST_OTHERS)
    if len(others := others.loc[sureness.index]):
        cells = [
            [subgroup, ", ".join(row[["metric", "test", "class_name"]].dropna()), _cell(row)]
            for subgroup, (_, row) in zip(_subgroups(others), others.iterrows(), strict=True)
        ]
        caption = "The review's other estimates that differ most surely, without any correction."
        yield Details("The other checks", [Table(caption, ["Subgroup", "Metric", "Change"], cells)])


def _subgroups(rows: pd.DataFrame) -> pd.Series:
    first, second = (
        rows[f"{prefix}attribute"] + " " + rows[f"{prefix}level"].fillna("")
        for prefix in ("", "other_")
    )
    return (first + (" and " + second).fillna("")).str.strip().fillna("All images")


def _cell(row: pd.Series) -> str:
    old, new = (number(row[name]) for name in ("baseline_value", "model_value"))
    allowed = row.reindex(["lent", "accepted"]).dropna()
    notes = "".join(f"; {number(size)} {name}" for name, size in allowed.items() if size >= 0.005)
    return f"{old} to {new}: {estimate(row, SIGNED)}{notes}"


SECTIONS = Sections(section)
