"""The findings and their evidence, as far as they need no image."""

from collections.abc import Iterator

import pandas as pd

from shortcut_audit.audits.review.report.plots import benefit_blocks, confusion_table, curve_plots
from shortcut_audit.audits.review.report.tables import (
    CHAIN,
    chain_blocks,
    missing_table,
    sensitivity_table,
    spread_table,
    subgroup_tables,
)
from shortcut_audit.audits.review.results import ModelReview
from shortcut_audit.core.blocks import Block, Details, Heading, Table, Text
from shortcut_audit.core.findings import VERDICTS, deciding
from shortcut_audit.core.links import EDIT_CHECKS
from shortcut_audit.core.measures import harms, measured
from shortcut_audit.core.results import AuditResult
from shortcut_audit.core.wording import where

METHOD = (
    "Each check compares an interval with a limit that was set beforehand. The check fails if the "
    "interval lies beyond the limit, passes if the interval lies within, and is otherwise "
    "inconclusive. Of several comparisons the worst is shown, and its interval is "
    "Bonferroni-corrected on the side that a fail rests on."
)
METHODS = [METHOD, CHAIN]
# The checks whose evidence stands under each heading.
EVIDENCE = {
    "curves": ("auc", "rates"),
    "missing labels": ("missing_labels",),
    "subgroups": ("target", "difference", "subgroup", "spread", "subgroup_auc", "calibration"),
    "attributes": ("reliance",),
    "markers and perturbations": EDIT_CHECKS,
}
# Each task's plots and tables take a second, and a page with hundreds would hardly open.
MOST_DETAILED_TASKS = 15
ONLY_FINDINGS = (
    f"Only the {MOST_DETAILED_TASKS} worst tasks are shown in full. The tables `subgroups` and "
    "`curves` of the results have every task."
)


def tally(result: AuditResult, model: str) -> str:
    counts = deciding(where(result.findings, model=model))["verdict"].value_counts(sort=False)
    return f"The findings on “{model}”: {', '.join(f'{n} {v}' for v, n in counts.items())}."


def evidence_blocks(result: AuditResult, model: str, review: ModelReview) -> Iterator[Block]:
    findings, summary = (where(table, model=model) for table in (result.findings, result.summary))
    if summary["task"].isna().all():
        yield from _of_task(findings, summary, review, None)
        return
    yield Heading(f"“{model}”: each task")
    detailed = _worst_tasks(findings)[:MOST_DETAILED_TASKS]
    for task, rows in summary.groupby("task", sort=False):
        own = where(findings, task=task)
        if task in detailed or own.empty:
            yield Details(task, list(_of_task(own, rows, review, task)))
        else:
            about = {"model": model, "check": sum(EVIDENCE.values(), ()), "task": task}
            heading = Heading(f"“{task}”: findings", about)
            yield Details(task, [heading, *findings_blocks(own), Text(ONLY_FINDINGS)])
    yield from findings_blocks(findings[findings["task"].isna()])


def _worst_tasks(findings: pd.DataFrame) -> list[str]:
    order = findings.assign(rank=findings["verdict"].map(VERDICTS.index), harm=harms(findings))
    worst_first = order.sort_values(["rank", "harm"], ascending=[True, False])
    return list(worst_first["task"].dropna().unique())


def findings_blocks(findings: pd.DataFrame) -> Iterator[Block]:
    decisive = deciding(findings)
    parts = {
        "The checks that the model passes": where(decisive, verdict="pass"),
        "Findings on the evidence and on other models": findings.drop(decisive.index),
    }
    if len(problems := decisive[decisive["verdict"] != "pass"]):
        yield _table(problems)
    yield from (Details(title, [_table(rows)]) for title, rows in parts.items() if len(rows))


def _of_task(
    findings: pd.DataFrame, summary: pd.DataFrame, review: ModelReview, task: str | None
) -> Iterator[Block]:
    model, keys = summary["model"].iloc[0], {"task": task} if task else {}
    curves = where(review.curves, **keys)
    threshold = next(iter(summary["threshold"].dropna()), None)
    # The tables show the threshold at which the model has to pass.
    summary = summary[summary["threshold"].isna() | (summary["threshold"] == threshold)]
    parts: dict[str, list[Block]] = {
        "findings": [*findings_blocks(findings)],
        "curves": [*curve_plots(curves, threshold)],
        "confusion matrix": [*confusion_table(curves, where(summary, metric="auc")["n"].max())],
        "net benefit": [*benefit_blocks(curves)],
        "missing labels": [*missing_table(summary)],
        "subgroups": [*subgroup_tables(summary, threshold), *spread_table(summary)],
        "attributes": [*chain_blocks(summary)],
        "markers and perturbations": [*sensitivity_table(summary)],
    }
    for title, blocks in parts.items():
        if blocks:
            about = {"model": model, "check": EVIDENCE[title], **keys} if title in EVIDENCE else {}
            yield Heading(f"“{task or model}”: {title}", about)
            yield from blocks


def _table(findings: pd.DataFrame) -> Table:
    rows = [
        [row["title"], row["verdict"], row["reason"], measured(row)]
        for _, row in findings.iterrows()
    ]
    return Table("Each row is one finding.", ["Check", "Verdict", "Why", "The number"], rows)
