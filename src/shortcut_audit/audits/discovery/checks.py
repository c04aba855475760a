"""Judges each candidate. One fails only if the label does not account for its effect."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import cached_property

import pandas as pd

from shortcut_audit.audits.discovery import criteria
from shortcut_audit.audits.discovery.audit import DiscoveryAudit
from shortcut_audit.audits.discovery.results import UNCONFIRMED, Discoveries, Results
from shortcut_audit.audits.discovery.sizes import FEWEST_TO_PASS, images_lacking
from shortcut_audit.core.checks import AcceptanceRange, Check, Comparison, class_in
from shortcut_audit.core.errors import listing
from shortcut_audit.core.estimates import Z_95, Estimate, corrected
from shortcut_audit.core.findings import EDITED, REAL, Finding, Unexamined, Verdict
from shortcut_audit.core.results import AuditResult
from shortcut_audit.core.text import fold
from shortcut_audit.core.wording import PERCENT, count, number, points, where
from shortcut_audit.data.samples import tested

HIDDEN = Check("hidden_shortcut", "The factor {}")
SEARCH = replace(HIDDEN, title="Hidden shortcuts")
RETRAIN = (
    "Look at the images of {} to name the factor. Then remove it from the images, or retrain with "
    "it balanced within each class."
)
TRACE = "Look at the images of {} to name the factor, and record it as an attribute."
LOOK = (
    "Look at the images of {}. If they show a sign of the disease, add the description to "
    "`discovery.disease`. Otherwise, test the model on images in which it is not tied to the label."
)


def evaluate(audit: DiscoveryAudit, samples: pd.DataFrame, results: Results) -> AuditResult:
    limit, disease = audit.study.limits.reliance, audit.settings.disease
    return judged(results, tested(samples), limit, disease)


def judged(
    results: Results, samples: pd.DataFrame, limit: float, disease: Collection[str]
) -> AuditResult:
    """`samples` has the labelled test images."""
    findings, unexamined = list[Finding](), list[Unexamined]()
    for model, found in results.items():
        cases = [Case(row, found, limit, disease) for _, row in found.candidates.iterrows()]
        own = _with_causes([finding for case in cases if (finding := case.finding())], found)
        lacking = images_lacking(samples, FEWEST_TO_PASS)
        if lacking or not own:
            own.append(_too_few(len(samples), lacking) if lacking else _none_found(len(cases)))
        findings += (finding.about(model=model) for finding in own)
        if tied := [case.name for case in cases if case.is_left_to_a_person]:
            what = (
                f"Whether the factors {listing(tied, quote=False)} are signs of the disease: the "
                "model follows them, and the labels do not rule that out."
            )
            unexamined.append(Unexamined(what, "Look at their images in the report.", model))
    return AuditResult.of(findings, unexamined)


@dataclass(frozen=True, eq=False)
class Case:
    """The case against one candidate, from its row."""

    row: pd.Series
    found: Discoveries
    limit: float
    disease: Collection[str]

    @property
    def name(self) -> str:
        return self.row["candidate"]

    @property
    def is_left_to_a_person(self) -> bool:
        return self._exceeds("difference") and not self.finding() and not self._is_accepted

    def finding(self) -> Finding | None:
        """A candidate that passes has no finding of its own."""
        is_shown, is_observed = self._exceeds("rate_change"), self._exceeds("difference")
        if criteria.is_unexplained(self._estimates, self.row["p_label"]):
            share = number(max(self._estimates["label_share"].value, 0), PERCENT)
            why = f"The labels account for {share} of its effect on the score."
            if is_shown or (is_observed and criteria.is_discrete(self._estimates)):
                return self._finding("fail", why, RETRAIN if is_shown else TRACE)
            if self._may_exceed:
                why += " But no edit has shown that the factor itself moves that many decisions."
                return self._finding("inconclusive", why, TRACE)
        elif self._is_suspect and not self._is_accepted:
            why = (
                "The factor is tied to the label in these images, so it may be the disease. But it "
                "is either there or not, and images of both classes have it in full."
            )
            return self._finding("inconclusive", why, LOOK)
        return None

    def _finding(self, verdict: Verdict, why: str, advice: str) -> Finding:
        row = self.row
        is_shown = self._exceeds("rate_change")
        effect = self._estimates["rate_change" if is_shown else "difference"]
        says = f"{class_in(effect) or 'positive'} {points(effect.value)} more often"
        how = (
            f"Among images of the same class, the model predicts {says} in these than in the rest."
        )
        if is_shown:
            how = f"In an edit of other images, this alone makes the model predict {says}."
        reason = f"{number(row['share'], PERCENT)} of the images stand apart: {row['description']}."
        reason += f" They go with {row['goes_with']}." * pd.notna(row["goes_with"])
        low, high = Comparison(effect, AcceptanceRange(most=self.limit)).outcome(self._z).bounds
        details = effect.keys | {"value": effect.value, "low": low, "high": high}
        details |= {"limit": self.limit, "most": self.limit, "metric": effect.metric}
        details |= {"basis": EDITED if is_shown else REAL}
        fields = {"advice": advice.format(self.name), "details": details}
        return HIDDEN.finding(verdict, f"{reason} {how} {why}", self.name, **fields)

    def _exceeds(self, metric: str) -> bool:
        if self.row["evidence"] == UNCONFIRMED or metric not in self._estimates:
            return False
        return self._estimates[metric].interval(self._z)[0] > self.limit

    @property
    def _is_suspect(self) -> bool:
        """An edit overrides an observed gap, which may come from the disease beside the factor."""
        metric = "rate_change" if "rate_change" in self._estimates else "difference"
        is_large = self._exceeds(metric) or (
            self._exceeds("difference") and self._estimates[metric].value > self.limit
        )
        return is_large and criteria.is_unlike_a_disease(self._estimates)

    @property
    def _may_exceed(self) -> bool:
        effects = (self._estimates.get(metric) for metric in ("difference", "rate_change"))
        is_large = any(effect.value > self.limit for effect in effects if effect)
        return is_large and self.row["evidence"] != UNCONFIRMED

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
    return SEARCH.finding("pass", reason, details={"basis": REAL})
