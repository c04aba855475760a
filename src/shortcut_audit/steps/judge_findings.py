"""Gathers the audits' findings, and gives each model its verdict."""

from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from shortcut_audit.audits import verdicts
from shortcut_audit.audits.review.checks import redrawn_findings
from shortcut_audit.audits.review.redrawn import KEYS
from shortcut_audit.audits.unexamined import of_a_study
from shortcut_audit.core.findings import unexamined_table
from shortcut_audit.core.results import AuditResult
from shortcut_audit.core.tables import read_table, write_table
from shortcut_audit.data.samples import class_names
from shortcut_audit.study.schema import Study


def main(
    study: Study,
    samples: Path,
    findings: Path,
    unexamined: Path,
    json: Path,
    reviews: Sequence[Path] = (),
    questions: Sequence[Path] = (),
    redrawn: Path | None = None,
    shortcut: Path | None = None,
    counterfactuals: Path | None = None,
    stress: Sequence[Path] = (),
    explanations: Sequence[Path] = (),
    oodselect: Sequence[Path] = (),
) -> None:
    table = read_table(samples)
    checks = read_table(redrawn) if redrawn else pd.DataFrame(columns=list(KEYS))
    others = [
        *redrawn_findings(checks, list(study.redrawn) if redrawn else []),
        *(verdicts.of_stress(study, stress) if stress else []),
        *(verdicts.of_counterfactuals(counterfactuals) if counterfactuals and not stress else []),
        *(verdicts.of_explanations(study, explanations) if explanations else []),
        *(verdicts.of_shortcut(study, class_names(table), shortcut) if shortcut else []),
        *(verdicts.of_oodselect(study, oodselect) if oodselect else []),
    ]
    found = verdicts.joined(study, list(map(read_table, reviews)), others)
    left = [*map(read_table, questions), unexamined_table(of_a_study(study, table, checks))]
    result = AuditResult(found, pd.concat(left, ignore_index=True))
    write_table(result.findings, findings)
    write_table(result.unexamined, unexamined)
    result.save(json)
