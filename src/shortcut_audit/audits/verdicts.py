"""Joins the findings of a study's audits, so that each model gets one verdict."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import pandas as pd

from shortcut_audit.audits.counterfactuals.checks import effectiveness_findings
from shortcut_audit.audits.explanations.checks import explanation_finding
from shortcut_audit.audits.explanations.runs import Plan
from shortcut_audit.audits.explanations.view import Explained
from shortcut_audit.audits.oodselect.checks import selection_finding
from shortcut_audit.audits.oodselect.selection import Selection
from shortcut_audit.audits.review.checks import COVERAGE
from shortcut_audit.audits.shortcut.checks import marker_findings
from shortcut_audit.audits.shortcut.injection import marked_label
from shortcut_audit.audits.stress.checks import stress_findings
from shortcut_audit.core.findings import Finding, findings_table, ranked
from shortcut_audit.core.tables import read_table
from shortcut_audit.core.wording import where
from shortcut_audit.study.schema import Study
from shortcut_audit.study.shifts import target_of

NO_REVIEW = "The model was not reviewed, so nothing shows whether it works alike everywhere."


def joined(
    study: Study, reviews: Sequence[pd.DataFrame], others: Iterable[Finding]
) -> pd.DataFrame:
    """A finding that names no model bears on each."""
    found, names = list(others), [model.name for model in study.models]
    if not reviews:
        found.append(
            COVERAGE.finding("inconclusive", NO_REVIEW, advice="Add `review` to `audits`.")
        )
    table = findings_table(
        finding.about(model=name)
        for name in names
        for finding in found
        if finding.details.get("model", name) == name
    )
    table = pd.concat([*reviews, table], ignore_index=True)
    table = table.sort_values("model", key=lambda own: own.map(names.index), kind="stable")
    return ranked(_with_shared_causes(table))


def _with_shared_causes(table: pd.DataFrame) -> pd.DataFrame:
    """A shift in the site is part of the problem that the review calls `site or scanner`."""
    flagged = table[(table["verdict"] != "pass") & (table["check"] != "forecast")]
    causes = flagged.groupby(["model", "subject"])["cause"].first()
    shared = [
        causes.get((model, cause), cause) for model, cause in table[["model", "cause"]].values
    ]
    return table.assign(cause=table["cause"].mask(table["check"] == "forecast", shared))


def of_shortcut(study: Study, classes: list[str], summary: Path) -> Iterator[Finding]:
    marked = classes[marked_label(classes, study.shortcut.marked_class)]
    rates, most = study.shortcut.strongest, study.limits.marker
    return marker_findings(read_table(summary), rates, marked, most)


def of_counterfactuals(summary: Path) -> Iterator[Finding]:
    return effectiveness_findings(read_table(summary))


def of_stress(study: Study, files: Sequence[Path]) -> Iterator[Finding]:
    tables = [
        pd.concat(read_table(file) for file in files if file.stem == name)
        for name in ("summary", "checks", "realism")
    ]
    for shift in study.shifts:
        summary, checks, realism = (where(table, shift=shift.key) for table in tables)
        yield from stress_findings(shift, summary, checks, realism, study.limits)


def of_explanations(study: Study, files: Sequence[Path]) -> Iterator[Finding]:
    return map(explanation_finding, Explained.read(files).views(Plan.of(study)))


def of_oodselect(study: Study, files: Sequence[Path]) -> Iterator[Finding]:
    folders = {file.parent.name: file.parent for file in files}
    for shift in study.shifts:
        what = f"{'texts' if study.dataset.is_text else 'images'} of {target_of(shift)}"
        found = selection_finding(Selection.load(folders[shift.key]), what, shift.key)
        yield found.about(shift=shift.key)
