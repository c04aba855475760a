"""The findings and their evidence, as far as they need no image."""

from collections.abc import Iterator

import pandas as pd

from shortcut_audit.audits.review.report.chains import CHAIN, chain_blocks
from shortcut_audit.audits.review.report.curves import curve_blocks
from shortcut_audit.audits.review.report.performance import sensitivity_table, subgroup_tables
from shortcut_audit.core.blocks import Block, Details, Heading, Table
from shortcut_audit.core.findings import deciding
from shortcut_audit.core.links import cases_link
from shortcut_audit.core.results import AuditResult
from shortcut_audit.core.wording import allowed, estimate, where

METHOD = (
    "Each check compares an interval with a limit that was set beforehand. The check fails if the "
    "interval lies beyond the limit, passes if the interval lies within, and is otherwise "
    "inconclusive. Of several comparisons the worst is shown, and its interval is "
    "Bonferroni-corrected on the side that a fail rests on. Intervals come from a bootstrap over "
    "groups."
)
METHODS = [METHOD, CHAIN]


def tally(result: AuditResult, model: str) -> str:
    counts = deciding(where(result.findings, model=model))["verdict"].value_counts(sort=False)
    return f"The findings on “{model}”: {', '.join(f'{n} {v}' for v, n in counts.items())}."


def evidence_blocks(result: AuditResult, model: str, curves: pd.DataFrame) -> Iterator[Block]:
    findings, summary = (where(table, model=model) for table in (result.findings, result.summary))
    if summary["task"].isna().all():
        yield from _of_task(findings, summary, curves, model)
        return
    yield Heading(f"“{model}”: each task")
    for task, rows in summary.groupby("task", sort=False):
        parts = _of_task(where(findings, task=task), rows, where(curves, task=task), task)
        yield Details(task, list(parts))
    yield from findings_blocks(findings[findings["task"].isna()])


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
    findings: pd.DataFrame, summary: pd.DataFrame, curves: pd.DataFrame, name: str
) -> Iterator[Block]:
    parts: dict[str, list[Block]] = {
        "curves and confusion matrix": [*curve_blocks(curves)],
        "findings": [*findings_blocks(findings)],
        "subgroups": [*subgroup_tables(summary)],
        "attributes": [*chain_blocks(summary)],
        "markers and perturbations": [*sensitivity_table(summary)],
    }
    for title, blocks in parts.items():
        if blocks:
            yield Heading(f"“{name}”: {title}")
            yield from blocks


def _table(findings: pd.DataFrame) -> Table:
    rows = [
        [
            row["title"],
            row["verdict"],
            estimate(row) if pd.notna(row["low"]) else "",
            allowed(row),
            row["reason"],
        ]
        for _, row in findings.iterrows()
    ]
    links = [cases_link(row) for _, row in findings.iterrows()]
    header = ["Check", "Verdict", "Value", "Allowed", "Why"]
    return Table("Each row is one finding.", header, rows, links)
