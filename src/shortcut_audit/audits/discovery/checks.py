"""Discovery's part of the findings."""

from dataclasses import replace

import pandas as pd

from shortcut_audit.audits.discovery.audit import DiscoveryAudit
from shortcut_audit.audits.discovery.config import Discovery
from shortcut_audit.audits.discovery.criteria import (
    DECLARE,
    FEWEST_TO_PASS,
    HIDDEN,
    assessments,
    images_lacking,
)
from shortcut_audit.audits.discovery.results import BACKGROUND, Discoveries, Results
from shortcut_audit.audits.protocol import Checks
from shortcut_audit.core.errors import listing
from shortcut_audit.core.findings import REAL, Finding, Unexamined
from shortcut_audit.core.limits import Limits
from shortcut_audit.core.results import AuditResult
from shortcut_audit.core.wording import count
from shortcut_audit.data.cohort import Cohort
from shortcut_audit.data.discovered import ACQUISITION, candidate_name, is_candidate

SEARCH = replace(HIDDEN, title="Hidden shortcuts")
UNMATCHED = (
    "If the test images or their size have changed, take the key anew. Otherwise the model may no "
    "longer follow it, and its name can go."
)


def evaluate(audit: DiscoveryAudit, cohort: Cohort, results: Results) -> AuditResult:
    names = ("candidates", "members")
    tables = {name: pd.concat(getattr(own, name) for own in results.values()) for name in names}
    return replace(judged(results, audit.study.limits, audit.settings), tables=tables)


def judged(results: Results, limits: Limits, settings: Discovery) -> AuditResult:
    findings, unexamined = list[Finding](), list[Unexamined]()
    for model, found in results.items():
        cases = assessments(found, limits, settings.disease)
        own = _one_for_each_cause([finding for case in cases if (finding := case.finding())], found)
        lacking = images_lacking(found.groups, FEWEST_TO_PASS)
        if lacking or not own:
            own.append(_too_few(len(found.groups), lacking) if lacking else _none_found(len(cases)))
        findings += (finding.about(model=model) for finding in own)
        if tied := [case.name for case in cases if case.is_left_to_a_person]:
            what = (
                f"Whether the model follows signs of the disease in {listing(tied, quote=False)}: "
                "the labels do not rule that out."
            )
            how = f"Look at their images in the report. {DECLARE}"
            unexamined.append(Unexamined(what, how, model))
        for name in settings.names:
            if candidate_name(name) not in (case.name for case in cases):
                what = f"The factor {name}: no candidate of this model matches its key."
                unexamined.append(Unexamined(what, UNMATCHED, model))
    return AuditResult.of(findings, unexamined)


def _one_for_each_cause(findings: list[Finding], found: Discoveries) -> list[Finding]:
    """A candidate that repeats an attribute, the looks or a higher one is the same problem."""
    causes = {ACQUISITION: ACQUISITION}
    for name, row in found.candidates.set_index("candidate").iterrows():
        if pd.notna(row["mirrors"]):
            causes[name] = row["mirrors"]
        elif row.get("nuisance") == BACKGROUND:
            causes[name] = BACKGROUND
        else:
            causes[name] = causes.get(row["overlaps"], name)
    by_cause: dict[str, list[Finding]] = {}
    ordered = sorted(findings, key=lambda finding: finding.verdict != "fail")
    for finding in ordered:
        cause = causes[str(finding.subject)]
        # Beside a shortcut, the search finds mixtures of it with the disease, which stay in doubt.
        if ordered[0].verdict == "fail" and finding.verdict != "fail" and cause not in by_cause:
            cause = next(iter(by_cause))
        by_cause.setdefault(cause, []).append(finding)
    merged = []
    for cause, (first, *repeats) in by_cause.items():
        finding = replace(first, cause=first.subject if is_candidate(cause) else cause)
        names = listing((repeat.subject for repeat in repeats), quote=False)
        merged.append(finding.noting(f"See also {names}.") if repeats else finding)
    return merged


def _too_few(images: int, lacking: int) -> Finding:
    reason = (
        f"{count(images, 'labelled test image')} are too few to rule out a hidden shortcut. The "
        f"search needs {images + lacking:,}, from at least {FEWEST_TO_PASS[1]} patients."
    )
    return SEARCH.finding("inconclusive", reason, details={"more_cases": lacking})


def _none_found(candidates: int) -> Finding:
    reason = f"None of {count(candidates, 'candidate factor')} is shown to be a shortcut."
    reason += " The search can miss one that is rare, faint, or gradual and goes with the label."
    return SEARCH.finding("pass", reason, details={"basis": REAL})


CHECKS = Checks(dict[str, Discoveries], evaluate)
