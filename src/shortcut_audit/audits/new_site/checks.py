"""Holds the estimate for a new site against the limits. Only labels can earn a pass there."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

import pandas as pd

from shortcut_audit.audits.new_site.audit import NewSiteAudit
from shortcut_audit.audits.new_site.config import Site
from shortcut_audit.audits.new_site.question import RATES
from shortcut_audit.audits.new_site.results import ESTIMATE, Results
from shortcut_audit.audits.new_site.sentences import answer, label_advice, threshold_advice
from shortcut_audit.audits.new_site.steps.labels import read_labels
from shortcut_audit.audits.protocol import Checks
from shortcut_audit.core.checks import AcceptanceRange, Check
from shortcut_audit.core.errors import problems_in
from shortcut_audit.core.findings import REAL, Finding, Unexamined, worst
from shortcut_audit.core.limits import Limits
from shortcut_audit.core.results import AuditResult
from shortcut_audit.core.wording import PLAIN, one, where
from shortcut_audit.data.cohort import Cohort
from shortcut_audit.data.samples import tasks_of

FORECAST = Check("forecast", "What to expect at {}")
SELECTION = Check("selection", "The labelled images of {}", role="data")
SELECTIVE = (
    "The labelled images score unlike the unlabelled ones, so they are no random sample, and the "
    "rates that are measured on them may be far from the site's."
)


def evaluate(audit: NewSiteAudit, cohort: Cohort, results: Results) -> AuditResult:
    return judged(results, audit.sites, audit.study.limits)


def judged(results: Results, sites: Mapping[str, Site], limits: Limits) -> AuditResult:
    """Without any site, the results are those of a call from Python."""
    findings, questions = list[Finding](), list[Unexamined]()
    for _, facts in results.changes.iterrows():
        site = sites.get(facts["shift"])
        title, cause = (site.title, site.attribute) if site else ("the new site", None)
        keys = facts[["model", "shift", "task", "class_name", "threshold"]].dropna().to_dict()
        found = []
        if pd.isna(facts["problem"]) and facts["is_selective"]:
            advice = "Label a random sample, or give the worklist's labels as new_site.labels."
            found.append(SELECTION.finding("inconclusive", SELECTIVE, title, advice=advice))
        # Where most images have a label, the review measures the rates, and that overrides.
        if facts["labelled"] < facts["images"] / 2 or not facts["images"]:
            found.append(_forecast(facts, results.about(facts).summary, title, limits))
            questions += (
                replace(question, model=keys["model"], task=keys.get("task"))
                for question in _open_questions(facts, title)
            )
        findings += (replace(finding, cause=cause).about(**keys) for finding in found)
    return AuditResult.of(findings, questions)


def _forecast(facts: pd.Series, summary: pd.DataFrame, title: str, limits: Limits) -> Finding:
    if pd.notna(facts["problem"]):
        reason = f"Nothing can be estimated: {facts['problem']}."
        return FORECAST.finding("inconclusive", reason, title)
    rows, judged_rows = where(summary, method=ESTIMATE), []
    for metric, least in _minima(facts, limits).items():
        row, limit = one(rows, metric=metric), AcceptanceRange(least)
        details = row[["metric", "value", "low", "high"]].to_dict() | {"least": least}
        verdict = limit.verdict(row["low"], row["high"])
        judged_rows.append((verdict, limit.excess(row["value"]), details | {"limit": limit.size}))
    verdict = worst(own for own, _, _ in judged_rows)
    _, _, details = max((row for row in judged_rows if row[0] == verdict), key=lambda row: row[1])
    reason, advice = answer(facts, summary), label_advice(facts)
    if details["metric"] == "auc_change" and verdict == "fail":
        reason += f" On counterfactuals, the AUC falls by {-details['value']:{PLAIN}}."
        advice = f"A new threshold cannot restore the ranking. {advice}"
    elif verdict == "fail":
        advice = f"{threshold_advice(summary)} {advice}".strip()
    elif verdict == "pass" and not facts["has_labels"]:
        verdict, reason = "inconclusive", f"{reason} That is within the limits, but not measured."
    details["basis"] = REAL
    advice_field = None if verdict == "pass" else advice
    return FORECAST.finding(verdict, reason, title, details=details, advice=advice_field)


def _minima(facts: pd.Series, limits: Limits) -> dict[str, float]:
    minima = {f"{rate}_change": -limits.subgroup for rate in RATES}
    minima |= {rate: facts[f"least_{rate}"] for rate in RATES}
    if facts["has_forecast"] and not facts["has_labels"]:
        minima["auc_change"] = -limits.forecast
    return minima


def _open_questions(facts: pd.Series, title: str) -> Iterator[Unexamined]:
    if pd.notna(facts["problem"]):
        return
    if (given := facts["counted"] + facts["left_out"]) and not facts["has_labels"]:
        what = f"None of the {given:,} labels at {title} is used: they miss the worklist's top."
        yield Unexamined(what, f"Label each of its first {2 * facts['fewest']} images.")
    elif facts["left_out"]:
        what = f"{facts['left_out']:,} labels at {title}, which do not follow the worklist."
        yield Unexamined(what, "Label the worklist from its top, without skipping images.")
    if facts["has_labels"]:
        yield Unexamined(
            f"The subgroups at {title}: the worklist measures only its overall rates.",
            "Label a random sample of its images, and audit the model on them.",
        )
    elif facts["prevalence"] == "unknown":
        what = f"The prevalence at {title} is unknown, so the estimate's range is wide."
        yield Unexamined(what, "Give a number or a range as `prevalence`.")


def problems(audit: NewSiteAudit, cohort: Cohort) -> list[str]:
    messages: list[str] = []
    for site in audit.sites.values():
        with problems_in(messages):
            audit.settings.at(site).require_known(tasks_of(cohort.samples, None))
    with problems_in(messages):
        read_labels(audit.settings.labels, cohort.samples, audit.study.dataset.class_of)
    return messages


CHECKS = Checks(Results, evaluate, problems)
