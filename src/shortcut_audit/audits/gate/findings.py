"""The release gate: is the new model worse than the old one, on all images or in any subgroup?"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd
from scipy.special import ndtri

from shortcut_audit.audits.gate.criteria import acceptance_of, advice_on, described
from shortcut_audit.audits.gate.results import MATCHING, Differences
from shortcut_audit.audits.subgroups.evaluation import MINOR_SHARE
from shortcut_audit.audits.subgroups.selection import MAY_BE_MISSING
from shortcut_audit.core.checks import CLEAR_Z, ruling_out
from shortcut_audit.core.errors import listing
from shortcut_audit.core.estimates import Z_95, student
from shortcut_audit.core.findings import REAL, Finding, Unexamined
from shortcut_audit.core.limits import Limits
from shortcut_audit.core.wording import where

CHANCE = 0.5
BACKWARDS = "Both rank the images backwards, so the comparison would be reversed too."
GROUP_KEYS = ["attribute", "level", "other_attribute", "other_level"]
MAIN_KINDS = ("all", "target", "level")
# The chance that a model which is as good everywhere fails: in the main groups, and in the many
# finer ones, which would otherwise take the main groups' power.
FALSE_ALARMS = {True: 0.04, False: 0.01}
# A finer group is named in place of a main one only if its loss is this many times as sure.
MAIN_BONUS = 1.3
# A smaller loss fails no model however sure it is. It is a share of `limits.regression`.
NEGLIGIBLE = 0.4
# A group with this many cases, from half as many patients, can rule out a large loss, and has to.
ENOUGH_CASES = 40


def ungated(rows: pd.DataFrame) -> Iterator[Unexamined]:
    is_open = ~(_is_required(rows) | _is_at_other_threshold(rows))
    rows = rows[is_open & (rows["kind"] == "level") & (rows["metric"] != "auc")]
    for (model, baseline), own in rows.groupby(["model", "baseline"], sort=False):
        levels = listing((own["attribute"] + " " + own["level"]).unique(), 4, quote=False)
        what = f"Whether “{model}” is worse than “{baseline}” with {levels}: too few cases."
        yield Unexamined(what, "Add test images there.", model)


def _is_required(rows: pd.DataFrame) -> pd.Series:
    """Any group can fail the gate, and these also block it until they rule out a loss."""
    keys = ["model", "baseline", "task", "metric", "class_name"]
    totals = rows.groupby(keys, dropna=False)["n"].transform("max")
    is_large = (rows["n"] >= ENOUGH_CASES) & (rows["groups"] >= ENOUGH_CASES / 2)
    is_major = (rows["kind"] == "level") & (rows["n"] >= MINOR_SHARE * totals)
    is_large &= ~rows["kind"].isin(["band", "value"])
    can_settle = rows["low"].notna() & (is_major | is_large)
    # An AUC counts all of a group's images, but is only as sure as its rarest class.
    keys = ["model", "baseline", "task", "kind", *GROUP_KEYS]
    has_each = can_settle.groupby([rows[key] for key in keys], dropna=False).transform("all")
    can_settle &= has_each | (rows["metric"] != "auc")
    return (rows["kind"].isin(["all", "target"]) | can_settle) & ~_is_at_other_threshold(rows)


def _is_at_other_threshold(rows: pd.DataFrame) -> pd.Series:
    thresholds = rows.groupby(["model", "baseline", "task"], dropna=False)["threshold"]
    return rows["threshold"].notna() & (rows["threshold"] != thresholds.transform("first"))


def regressions(results: Differences, limits: Limits) -> Iterator[Finding]:
    for (model, baseline), rows in results.gated.groupby(["model", "baseline"], sort=False):
        is_main = rows["kind"].isin(MAIN_KINDS)
        counts = rows["low"].groupby(is_main).transform("count").clip(lower=1)
        by_kind = {"all": limits.regression, "target": limits.subgroup}
        limit = rows["kind"].map(by_kind).fillna(limits.undetected).clip(lower=limits.regression)
        # A loss that chance has hidden hides its variance too, so a rate's is at least the limit's.
        variances = (limit * (1 - limit) / rows["n"].astype(float)).mask(rows["metric"] == "auc", 0)
        rows = rows.assign(
            limit=limit,
            low=np.minimum(rows["low"], rows["value"] - Z_95 * variances**0.5).clip(lower=-1),
            allowed=rows["lent"] + rows["accepted"],
            top=_top(rows, -ndtri(is_main.map(FALSE_ALARMS) / counts)),
        )
        matching = where(results.summary, model=model, baseline=baseline, metric=MATCHING)
        for task, own in rows.groupby(rows["task"].fillna(""), sort=False):
            threshold = matching["value"][matching["task"].fillna("") == task].min()
            yield _finding(own, threshold, limits).about(model=model, basis=REAL)


def _top(rows: pd.DataFrame, z: pd.Series | float) -> pd.Series:
    # A few changed decisions that all go one way would have too small a standard error.
    errors = np.fmax(rows["standard_error"], z / (rows["n"].astype(float) + z**2))
    return rows["value"] + np.vectorize(student)(z, rows["groups"].round() - 1) * errors


def _finding(rows: pd.DataFrame, matching: float, limits: Limits) -> Finding:
    areas = where(rows, kind="all", metric="auc")
    # Scores that are read backwards make the worse model look the better.
    backwards = areas[areas[["model_value", "baseline_value"]].max(axis=1) < CHANCE]
    if len(backwards):
        finding = described("fail", backwards.iloc[0]).noting(BACKWARDS)
        return replace(finding, advice="Check the order of `classes`, and of the scores.")
    is_lost = rows["value"] + rows["allowed"] < -NEGLIGIBLE * limits.regression
    lost = rows[rows["low"].notna() & is_lost & (rows["top"] + rows["allowed"] < 0)]
    if len(lost):
        sure = lost[lost.eval("top + allowed + doubt") < 0]
        if sure.empty:
            return described("inconclusive", _worst(lost)).noting(MAY_BE_MISSING)
        worst = _worst(sure)
        numbers = {"high": worst["top"], "limit": worst["allowed"], "least": 0 - worst["allowed"]}
        finding = described("fail", worst).about(**numbers)
        return replace(finding, advice=advice_on(worst, rows, matching))
    is_clear = rows["kind"].isin(["level", "end"]) & (_top(rows, CLEAR_Z) + rows["allowed"] < 0)
    required = rows[_is_required(rows) | (is_clear & rows["low"].notna())]
    room = required.eval("low + allowed + limit").fillna(-np.inf)
    nearest = required.loc[room.idxmin()]
    if room.min() < 0:
        finding = described("inconclusive", nearest)
        finding = finding.noting(f"These images cannot rule out a loss of {nearest['limit']:g}.")
        acceptance = acceptance_of(nearest, nearest["limit"])
        return replace(finding, advice=f"Add test images there. {acceptance}".strip())
    if (areas["baseline_value"] < CHANCE).any():
        finding = described("inconclusive", areas.loc[areas["baseline_value"].idxmin()])
        finding = finding.noting("That is below chance, so matching it shows nothing.")
        return replace(finding, advice="Compare the model with one that works.")
    finding = described("pass", nearest).noting("No required check comes nearer its limit.")
    given_up = where(rows, kind="level").query("lent > 0 and high < 0")
    if len(given_up):
        largest = given_up.loc[given_up["value"].idxmin()]
        finding = finding.noting(described("pass", largest).reason)
    beyond = "further losses" if rows["allowed"].any() else "losses"
    return ruling_out(finding, -required.eval("low + allowed").min(), beyond)


def _worst(lost: pd.DataFrame) -> pd.Series:
    """A loss shows in the groups around and within its own too, so the surest group is named."""
    groups = lost.groupby(GROUP_KEYS, dropna=False).ngroup()
    bonus = np.where(lost["kind"].isin(MAIN_KINDS), MAIN_BONUS, 1)
    surest = (bonus * lost.eval("(value + allowed) / (high - low)")).idxmin()
    return lost.loc[lost[groups == groups[surest]].eval("top + allowed").idxmin()]
