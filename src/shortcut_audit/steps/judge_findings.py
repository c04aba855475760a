"""Holds the estimates against the study's limits."""

from pathlib import Path

from shortcut_audit.audits.review.findings import Judge, findings_table, forecast_findings
from shortcut_audit.core.summaries import Row
from shortcut_audit.core.tables import read_table, write_table
from shortcut_audit.study.review import Limits


def main(
    limits: Limits, findings: Path, review: Path | None = None, stress: Path | None = None
) -> None:
    rows: list[Row] = []
    for model, own in read_table(review).groupby("model", sort=False) if review else []:
        rows += (row | {"model": model} for row in Judge(own, limits).findings())
    if stress:
        rows += forecast_findings(read_table(stress), limits.forecast)
    write_table(findings_table(rows), findings)
