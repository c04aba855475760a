"""Words the latest alarms, which decide no verdict, and judges the model as it works now."""

from collections.abc import Iterator
from dataclasses import replace

import pandas as pd

from shortcut_audit.audits.alignment.criteria import judged
from shortcut_audit.audits.monitor.periods import period_name
from shortcut_audit.audits.monitor.results import Results
from shortcut_audit.audits.monitor.signals import APPEARANCE, FILES, NEW_LEVEL, PATIENTS
from shortcut_audit.audits.monitor.watching import EITHER, PREVALENCE
from shortcut_audit.core.checks import Check
from shortcut_audit.core.findings import Finding, findings_table
from shortcut_audit.core.limits import Limits
from shortcut_audit.core.results import AuditResult
from shortcut_audit.core.thresholds import shortest

ALARM = Check("alarm", "Changes in {}", role="description")
BASIS = Check("labels", "The labels of {}", role="description")
SERIES = ["site", "task", "class_name"]
CAUSES = {
    APPEARANCE: "the images' appearance",
    PREVALENCE: "the prevalence",
    EITHER: "the prevalence or the images' appearance",
    PATIENTS: "the patients",
    FILES: "the files",
    NEW_LEVEL: "an attribute's levels",
}
RETURN = "Put the labels into the stream."
LABEL = "Label this period's worklist, to measure the rates."
FROM_THE_START = "If the reference is no sample of the usual stream, replace it with one."


def evaluated(results: Results, limits: Limits) -> AuditResult:
    titles = {shift: shift for shift in results.current.changes["shift"]}
    verdict = judged(results.current, titles, limits, RETURN)
    notes = findings_table([*_alarms(results.periods), *_bases(results.current.changes)])
    tables = {"periods": results.periods, "worklist": results.worklist}
    findings = pd.concat([verdict.findings, notes], ignore_index=True)
    return replace(verdict, findings=findings, tables=tables)


def _alarms(periods: pd.DataFrame) -> Iterator[Finding]:
    """Yields a finding for the latest period of each site and task."""
    last = periods["period"].iloc[-1]
    for _, own in periods.groupby(SERIES, dropna=False, sort=False):
        row = own.iloc[-1]
        place = period_name(row["period"])
        place += f" at site {row['site']}" if pd.notna(row["site"]) else ""
        place += f" for “{row['class_name']}”" if pd.isna(row["threshold"]) else ""
        finding = ALARM.finding("pass", f"No alarm in {place}.", place)
        if row["alarm"]:
            advice = [*_restoring(row), *([] if row["is_measured"] else [LABEL])]
            advice += [FROM_THE_START] if row["since"] == own["period"].iloc[0] else []
            reason = f"Alarm in {place}. {what_changed(row)}"
            finding = ALARM.finding("fail", reason, place, advice=" ".join(advice) or None)
        elif len(earlier := own["period"][own["alarm"]]):
            finding = finding.noting(f"The last was in {period_name(earlier.iloc[-1])}.")
        if row["period"] != last:
            finding = finding.noting("That site has sent nothing since.")
        yield finding.about(**row[["model", "task", "class_name", "threshold"]].dropna())


def _bases(changes: pd.DataFrame) -> Iterator[Finding]:
    """A pass is printed without its reason, so this says how old its labels are."""
    labelled = changes[changes["has_labels"].fillna(False)]
    for (model, shift), _ in labelled.groupby(["model", "shift"]):
        reason = f"The verdict rests on the labels of {shift}, and on no later one."
        yield BASIS.finding("pass", reason, shift).about(model=model)


def what_changed(row: pd.Series) -> str:
    causes = " and in ".join(CAUSES[cause] for cause in row["cause"].split(", "))
    return f"Since {period_name(row['since'])}, there is a change in {causes}. {row['reason']}"


def _restoring(row: pd.Series) -> Iterator[str]:
    if APPEARANCE in row["cause"] and pd.notna(new := row["restoring_threshold"]):
        yield (
            f"A threshold of {shortest(new)} in place of {row['threshold']:g} restores the "
            "operating point, as far as the ranking and the assumed prevalence hold."
        )
