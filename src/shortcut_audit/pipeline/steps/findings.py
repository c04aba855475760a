"""Gathers the audits' findings, and gives each model its verdict."""

from collections.abc import Sequence
from pathlib import Path

from shortcut_audit.core.tables import read_table, write_table
from shortcut_audit.pipeline.results import load_results
from shortcut_audit.study.schema import Study
from shortcut_audit.study.verdicts import study_result


def main(
    study: Study,
    samples: Path,
    findings: Path,
    unexamined: Path,
    json: Path,
    **results: Sequence[Path],
) -> None:
    """`results` has the files of each planned audit, under its name."""
    result = study_result(study, read_table(samples), load_results(study, results))
    write_table(result.findings, findings)
    write_table(result.unexamined, unexamined)
    result.save(json)
