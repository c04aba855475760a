"""Discovery's part of the findings."""

from collections.abc import Collection
from dataclasses import replace

import pandas as pd

from shortcut_audit.audits.discovery.audit import DiscoveryAudit
from shortcut_audit.audits.discovery.criteria import (
    FEWEST_TO_PASS,
    HIDDEN,
    Assessment,
    images_lacking,
)
from shortcut_audit.audits.discovery.results import Discoveries, Results
from shortcut_audit.audits.protocol import Checks
from shortcut_audit.core.errors import listing
from shortcut_audit.core.findings import REAL, Finding, Unexamined
from shortcut_audit.core.results import AuditResult
from shortcut_audit.core.wording import count
from shortcut_audit.data.cohort import Cohort

SEARCH = replace(HIDDEN, title="Hidden shortcuts")


def evaluate(audit: DiscoveryAudit, cohort: Cohort, results: Results) -> AuditResult:
    names = ("candidates", "members")
    tables = {name: pd.concat(getattr(own, name) for own in results.values()) for name in names}
    return replace(
        judged(results, audit.study.limits.reliance, audit.settings.disease), tables=tables
    )


def judged(results: Results, limit: float, disease: Collection[str]) -> AuditResult:
    findings, unexamined = list[Finding](), list[Unexamined]()
    for model, found in results.items():
        cases = [Assessment(row, found, limit, disease) for _, row in found.candidates.iterrows()]
        own = _with_causes([finding for case in cases if (finding := case.finding())], found)
        lacking = images_lacking(found.groups, FEWEST_TO_PASS)
        if lacking or not own:
            own.append(_too_few(len(found.groups), lacking) if lacking else _none_found(len(cases)))
        findings += (finding.about(model=model) for finding in own)
        if tied := [case.name for case in cases if case.is_left_to_a_person]:
            what = (
                f"Whether the factors {listing(tied, quote=False)} are signs of the disease: the "
                "model follows them, and the labels do not rule that out."
            )
            unexamined.append(Unexamined(what, "Look at their images in the report.", model))
    return AuditResult.of(findings, unexamined)


def _with_causes(findings: list[Finding], found: Discoveries) -> list[Finding]:
    """A candidate that repeats a known attribute or a higher candidate is the same problem."""
    rows, causes = found.candidates.set_index("candidate"), dict[str, str]()
    for name in (str(finding.subject) for finding in findings):
        attribute, earlier = rows.loc[name, ["mirrors", "overlaps"]]
        causes[name] = attribute if pd.notna(attribute) else causes.get(earlier, name)
    return [replace(finding, cause=causes[str(finding.subject)]) for finding in findings]


def _too_few(images: int, lacking: int) -> Finding:
    reason = (
        f"{count(images, 'labelled test image')} are too few to rule out a hidden shortcut. The "
        f"search needs {images + lacking:,}, from at least {FEWEST_TO_PASS[1]} patients."
    )
    return SEARCH.finding("inconclusive", reason, details={"more_cases": lacking})


def _none_found(candidates: int) -> Finding:
    reason = f"None of {count(candidates, 'candidate factor')} is shown to be a shortcut."
    reason += " The search can miss a rare or faint one, and one that is correlated with the label."
    return SEARCH.finding("pass", reason, details={"basis": REAL})


CHECKS = Checks(dict[str, Discoveries], evaluate)
