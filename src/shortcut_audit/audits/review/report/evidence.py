"""The findings and their evidence, as far as they need no image."""

from collections.abc import Iterator

import pandas as pd

from shortcut_audit.audits.review.report.chains import chain_blocks
from shortcut_audit.audits.review.report.performance import sensitivity_table, subgroup_tables
from shortcut_audit.core.blocks import Block, Details, Heading, Table
from shortcut_audit.core.findings import deciding
from shortcut_audit.core.results import AuditResult
from shortcut_audit.core.wording import allowed, estimate, where

METHOD = (
    "Each check compares an interval with a limit that was set beforehand. The check fails if the "
    "interval lies beyond the limit, passes if the interval lies within, and is otherwise "
    "inconclusive. Of several comparisons the worst is shown, and its interval is "
    "Bonferroni-corrected on the side that a fail rests on. Intervals come from a bootstrap over "
    "groups."
)


def tally(result: AuditResult, model: str) -> str:
    counts = deciding(where(result.findings, model=model))["verdict"].value_counts(sort=False)
    return f"The findings on {model}: {', '.join(f'{n} {v}' for v, n in counts.items())}."


def evidence_blocks(result: AuditResult, model: str) -> Iterator[Block]:
    findings, summary = (where(table, model=model) for table in (result.findings, result.summary))
    if summary["task"].isna().all():
        yield from _of_task(findings, summary, model)
        return
    yield Heading(f"{model}: each task")
    for task, rows in summary.groupby("task", sort=False):
        yield Details(task, list(_of_task(where(findings, task=task), rows, task)))


def findings_blocks(findings: pd.DataFrame) -> Iterator[Block]:
    decisive = deciding(findings)
    parts = {
        "The checks that the model passes": where(decisive, verdict="pass"),
        "Findings on the evidence and on other models": findings.drop(decisive.index),
    }
    if len(problems := decisive[decisive["verdict"] != "pass"]):
        yield _table(problems)
    yield from (Details(title, [_table(rows)]) for title, rows in parts.items() if len(rows))


def _of_task(findings: pd.DataFrame, summary: pd.DataFrame, name: str) -> Iterator[Block]:
    parts: dict[str, list[Block]] = {
        "findings": [*findings_blocks(findings)],
        "subgroups": [*subgroup_tables(summary)],
        "attributes": [*chain_blocks(summary)],
        "markers and perturbations": [*sensitivity_table(summary)],
    }
    for title, blocks in parts.items():
        if blocks:
            yield Heading(f"{name}: {title}")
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
    return Table("Each row is one finding.", ["Check", "Verdict", "Value", "Allowed", "Why"], rows)
