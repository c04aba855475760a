"""The release gate: is the new model worse than the old one, on all images or in any subgroup?"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd
from scipy.special import ndtri

from shortcut_audit.audits.compare.audit import CompareAudit
from shortcut_audit.audits.compare.pairing import SHARED_KEYS, Differences
from shortcut_audit.audits.protocol import Checks
from shortcut_audit.core.checks import Check, describe
from shortcut_audit.core.errors import listing
from shortcut_audit.core.estimates import Estimate
from shortcut_audit.core.findings import REAL, Finding, Unexamined, Verdict
from shortcut_audit.core.limits import Limits
from shortcut_audit.core.results import AuditResult
from shortcut_audit.core.wording import PERCENT, PLAIN, number
from shortcut_audit.data.cohort import Cohort

REGRESSION = Check(
    "regression",
    "Against “{}”",
    advice="Keep {0}, or look at the images that only {0} gets right to find what was lost.",
)
CHANCE = 0.5
BACKWARDS = "Both rank the images backwards, so the comparison would be reversed too."
GATED = ("sensitivity", "specificity", "auc")
# The chance that a model which is as good everywhere fails, over all comparisons of a pair.
FALSE_ALARMS = 0.05
# A smaller loss fails no model however sure it is. It is a share of `limits.regression`.
NEGLIGIBLE = 0.4
# A subgroup with a smaller share of the cases can fail the gate, but cannot block it.
MINOR_SHARE = 0.05


def evaluate(audit: CompareAudit, cohort: Cohort, results: Differences) -> AuditResult:
    return judged(results.summary, audit.study.limits)


def judged(summary: pd.DataFrame, limits: Limits) -> AuditResult:
    return AuditResult.of(_regressions(summary, limits), _ungated(summary))


def gated(summary: pd.DataFrame) -> pd.DataFrame:
    """The rates and AUCs on all images and at each level of each attribute."""
    is_plain = summary[["other_level", "test", "basis"]].isna().all(axis=1)
    return summary[is_plain & summary["metric"].isin(GATED)]


def _ungated(summary: pd.DataFrame) -> Iterator[Unexamined]:
    rows = gated(summary).dropna(subset="attribute")
    rows = rows[rows["low"].isna() & (rows["metric"] != "auc")]
    for (model, baseline), own in rows.groupby(["model", "baseline"], sort=False):
        levels = listing((own["attribute"] + " " + own["level"]).unique(), 4, quote=False)
        what = f"Whether “{model}” is worse than “{baseline}” with {levels}: too few cases."
        yield Unexamined(what, "Add test images there.", model)


def _regressions(summary: pd.DataFrame, limits: Limits) -> Iterator[Finding]:
    for (model, baseline), rows in gated(summary).groupby(["model", "baseline"], sort=False):
        z = -ndtri(FALSE_ALARMS / max(rows["low"].count(), 1))
        for _, of_task in rows.groupby("task", sort=False, dropna=False):
            yield _finding(of_task, baseline, z, limits).about(model=model, basis=REAL)


def _finding(rows: pd.DataFrame, baseline: str, z: float, limits: Limits) -> Finding:
    is_overall = rows["attribute"].isna()
    rows = rows.assign(
        limit=np.where(is_overall, limits.regression, max(limits.undetected, limits.regression)),
        # A few changed decisions that all go one way would have too small a standard error.
        top=rows["value"] + z * np.fmax(rows["standard_error"], z / (rows["n"] + z**2)),
    )
    areas = rows[is_overall & (rows["metric"] == "auc")]
    # Scores that are read backwards make the worse model look the better.
    backwards = areas[areas[["model_value", "baseline_value"]].max(axis=1) < CHANCE]
    if len(backwards):
        finding = _described("fail", backwards.iloc[0], baseline).noting(BACKWARDS)
        return replace(finding, advice="Check the order of `classes`, and of the scores.")
    measured = rows.dropna(subset="low")
    lost = measured[(measured["top"] < 0) & (measured["value"] < -NEGLIGIBLE * limits.regression)]
    if len(lost):
        worst = lost.loc[lost["top"].idxmin()]
        numbers = {"high": worst["top"], "limit": 0, "least": 0}
        return _described("fail", worst, baseline).about(**numbers)
    totals = rows.groupby(["metric", "class_name"], dropna=False)["n"].transform("max")
    required = rows[is_overall | ((rows["n"] >= MINOR_SHARE * totals) & rows["low"].notna())]
    room = (required["low"] + required["limit"]).fillna(-np.inf)
    nearest = required.loc[room.idxmin()]
    if room.min() >= 0 and (areas["baseline_value"] < CHANCE).any():
        finding = _described("inconclusive", areas.loc[areas["baseline_value"].idxmin()], baseline)
        return finding.noting("That is below chance, so matching it shows nothing.")
    if room.min() >= 0:
        return _described("pass", nearest, baseline).noting(
            "No required check comes nearer its limit."
        )
    finding = _described("inconclusive", nearest, baseline)
    return finding.noting(f"These images cannot rule out a loss of {nearest['limit']:g}.")


def _described(verdict: Verdict, row: pd.Series, baseline: str) -> Finding:
    keys = row[SHARED_KEYS].dropna().to_dict()
    style = PLAIN if row["metric"] == "auc" else PERCENT
    what = describe(Estimate(row["metric"], row["n"], keys=keys)).removeprefix("the")
    new, old = (number(row[name], style) for name in ("model_value", "baseline_value"))
    reason = f"The{what} is {new}, against {old} for “{baseline}”."
    details = keys | row[["metric", "value", "low", "high", "limit"]].to_dict()
    details["least"] = -row["limit"]
    return REGRESSION.finding(
        verdict, reason, baseline, details=details, cause=f"against {baseline}"
    )


CHECKS = Checks(Differences, evaluate)
