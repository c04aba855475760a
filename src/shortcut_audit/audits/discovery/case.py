"""The case against one candidate. It fails only if the label does not account for its effect."""

from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property

import pandas as pd

from shortcut_audit.audits.discovery import criteria
from shortcut_audit.audits.discovery.results import UNCONFIRMED, Discoveries
from shortcut_audit.core.checks import AcceptanceRange, Check, Comparison, class_in
from shortcut_audit.core.estimates import Z_95, Estimate, corrected
from shortcut_audit.core.findings import EDITED, REAL, Finding, Verdict
from shortcut_audit.core.text import fold
from shortcut_audit.core.wording import PERCENT, number, points, where

HIDDEN = Check("hidden_shortcut", "The factor {}")
RETRAIN = (
    "Look at the images of {} to name the factor. Then remove it from the images, or name it "
    "under `repair` in a study."
)
TRACE = "Look at the images of {} to name the factor, and record it as an attribute."
LOOK = (
    "Look at the images of {}. If they show a sign of the disease, add the description to "
    "`discovery.disease`. Otherwise, add test images that have the factor, from every class alike."
)
NO_EDIT = "But no edit has shown that the factor itself moves that many decisions."
UNSETTLED = "It may be a shortcut, but too few images have it to tell."
TIED = (
    "The factor is tied to the label in these images, so it may be the disease. But it is either "
    "there or not, and images of both classes have it in full."
)
# Below this reach, the finding says that the edit added only part of the factor.
FULL_REACH = 0.75


@dataclass(frozen=True, eq=False)
class Case:
    row: pd.Series
    found: Discoveries
    limit: float
    disease: Collection[str]

    @property
    def name(self) -> str:
        return self.row["candidate"]

    @property
    def is_left_to_a_person(self) -> bool:
        """A factor that is one with the label may show no gap within a class, and be a cue."""
        follows_label = self._estimates["label_share"].interval()[0] > criteria.MOST_LABEL_SHARE
        matters = follows_label or self._exceeds("difference") or self._exceeds("rate_change")
        return matters and not self.finding() and not self._is_accepted

    def finding(self) -> Finding | None:
        """A candidate that passes has no finding of its own."""
        if not any(self._is_large(metric) for metric in ("difference", "rate_change")):
            return None
        if self._is_confirmed and criteria.is_unexplained(self._estimates, self.row["p_label"]):
            share = number(max(self._estimates["label_share"].value, 0), PERCENT)
            why = f"The labels account for {share} of its effect on the score."
            if self._exceeds("rate_change"):
                return self._finding("fail", why, RETRAIN)
            if self._exceeds("difference") and criteria.is_discrete(self._estimates):
                return self._finding("fail", why, TRACE)
            return self._finding("inconclusive", f"{why} {NO_EDIT}", TRACE)
        if self._is_accepted or not (self._is_unsettled or self._is_tied):
            return None
        return self._finding("inconclusive", UNSETTLED if self._is_unsettled else TIED, LOOK)

    @property
    def _is_unsettled(self) -> bool:
        """The labels speak against it before the correction, or it is too rare for any test."""
        estimates, is_discrete = self._estimates, criteria.is_discrete(self._estimates)
        if estimates["score_gap"].reason and is_discrete and self._exceeds("difference"):
            return not estimates["label_share"].value >= criteria.MOST_LABEL_SHARE
        p_label = self.row["p_label"] / len(self.found.candidates)
        is_doubtful = self.row["p_label"] < 1 and criteria.is_unexplained(estimates, p_label)
        return is_doubtful and (self._is_confirmed or is_discrete)

    @property
    def _is_tied(self) -> bool:
        """An edit overrides an observed gap, which may come from the disease beside the factor."""
        metric = "rate_change" if "rate_change" in self._estimates else "difference"
        matters = self._exceeds(metric) or (self._exceeds("difference") and self._is_large(metric))
        return self._is_confirmed and matters and criteria.is_unlike_a_disease(self._estimates)

    def _finding(self, verdict: Verdict, why: str, advice: str) -> Finding:
        row, is_edited = self.row, self._exceeds("rate_change") or not self._is_large("difference")
        effect = self._estimates["rate_change" if is_edited else "difference"]
        says = f"{class_in(effect) or 'positive'} {points(effect.value)} more often"
        how = f"Among images of the same class, the model predicts {says} in these."
        if is_edited:
            reach = self._estimates["reach"].value
            part = "this alone" if reach >= FULL_REACH else f"{number(reach, PERCENT)} of this"
            how = f"In an edit of other images, {part} makes the model predict {says}."
        reason = f"{number(row['share'], PERCENT)} of the images stand apart: {row['description']}."
        reason += f" They go with {row['goes_with']}." * pd.notna(row["goes_with"])
        low, high = Comparison(effect, AcceptanceRange(most=self.limit)).outcome(self._z).bounds
        details = effect.keys | {"value": effect.value, "low": low, "high": high}
        details |= {"limit": self.limit, "most": self.limit, "metric": effect.metric}
        details |= {"basis": EDITED if is_edited else REAL}
        fields = {"advice": advice.format(self.name), "details": details}
        return HIDDEN.finding(verdict, f"{reason} {how} {why}", self.name, **fields)

    def _is_large(self, metric: str) -> bool:
        return metric in self._estimates and self._estimates[metric].value > self.limit

    def _exceeds(self, metric: str) -> bool:
        return self._is_large(metric) and self._estimates[metric].interval(self._z)[0] > self.limit

    @property
    def _is_confirmed(self) -> bool:
        return self.row["evidence"] != UNCONFIRMED

    @property
    def _is_accepted(self) -> bool:
        return fold(self.row["description"]) in map(fold, self.disease)

    @property
    def _z(self) -> float:
        return corrected(Z_95, len(self.found.candidates))

    @cached_property
    def _estimates(self) -> dict[str, Estimate]:
        keys = self.row[["task", "class_name", "threshold"]].dropna().to_dict()
        rows = where(self.found.summary, candidate=self.name)
        return {row["metric"]: Estimate.from_row(row, **keys) for _, row in rows.iterrows()}
