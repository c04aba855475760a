"""Gathers the audits' findings, and gives each model its verdict."""

from pathlib import Path

from shortcut_audit.core.tables import read_table, write_table
from shortcut_audit.data.cohort import Cohort
from shortcut_audit.study.schema import Study
from shortcut_audit.study.verdicts import load_results, study_result


def main(
    study: Study,
    results_folder: Path,
    samples: Path,
    findings: Path,
    unexamined: Path,
    json: Path,
) -> None:
    result = study_result(study, Cohort(read_table(samples)), load_results(study, results_folder))
    write_table(result.findings, findings)
    write_table(result.unexamined, unexamined)
    result.save(json)
