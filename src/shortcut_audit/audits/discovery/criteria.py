"""Says what a candidate's estimates have to show, and which finding follows from them."""

import math
from collections.abc import Collection, Mapping

import pandas as pd

from shortcut_audit.audits.discovery.results import BACKGROUND, SOURCE, UNCONFIRMED, Discoveries
from shortcut_audit.core.checks import AcceptanceRange, Check, Comparison, class_in
from shortcut_audit.core.estimates import Z_95, Estimate, corrected
from shortcut_audit.core.findings import EDITED, REAL, Finding, Verdict
from shortcut_audit.core.limits import Limits
from shortcut_audit.core.text import fold
from shortcut_audit.core.wording import PERCENT, number, points, where
from shortcut_audit.data.discovered import ACQUISITION, candidate_name

# This is the usual level. The p-values are already corrected for the number of candidates.
SIGNIFICANCE_LEVEL = 0.05
# The label fails to explain a factor if it accounts for less than this share of its effect.
MOST_LABEL_SHARE = 0.5
# A factor is discrete from this separation on. Natural variation seldom reaches it.
LEAST_SEPARATION = 0.1
# From this one on, it holds little but itself.
CLEAR_CUT = 0.5
# A good model may be confidently wrong about this share of the negatives.
FEWEST_OFF_CLASS = 0.02
# Fewer off-class members count only if they have this separation from the other negatives.
FAR_APART = 0.3
# From this `label_gap` on, a factor is correlated with the label.
CORRELATED_GAP = 0.25
# A sign of disease that comes in degrees stays below this `label_share`.
STEP_LABEL_SHARE = 1.25
# The model tells the images on one side of a factor apart if its AUC there is surely above this.
LEAST_AUC_WITHIN = 0.55
SIDES = "members_auc", "others_auc"
# Below these numbers of labelled images and of groups, nothing is searched.
FEWEST_TO_SEARCH = 200, 50
# Below these, the search misses too many shortcuts for a pass.
FEWEST_TO_PASS = 600, 150

HIDDEN = Check("hidden_shortcut", "The factor {}")
RETRAIN = "Look at the images of {0}. Then retrain with that factor in every class alike."
DECLARE = (
    "If they show a sign of the disease, the check takes your word: say so in the case browser, "
    "save the notes, and give that file to the next audit as `notes`."
)
EITHER = f"{RETRAIN} {DECLARE}"
MORE = "More test images with the factor, from every class alike, may settle this."
NUISANCES = {
    ACQUISITION: "The factor shows at the image's edge, where the disease does not.",
    BACKGROUND: "It goes with the label, but it does not keep to the masks.",
    SOURCE: (
        "It goes with the label, but it is either there or not, and on both sides are sick and "
        "healthy images that the model itself tells apart."
    ),
}
NO_EDIT = "But no edit has shown that the factor itself moves that many decisions."
UNSETTLED = "It may be a shortcut, but too few images have it to tell."
CORRELATED = (
    "The factor is correlated with the label in these images, so it may be the disease. But it is "
    "either there or not, and images of both classes have it in full."
)
# Below this edit strength, the finding says that the edit added only part of the factor.
FULL_STRENGTH = 0.75

Estimates = Mapping[str, Estimate]


def is_unexplained(estimates: Estimates, p_label: float) -> bool:
    return p_label < SIGNIFICANCE_LEVEL and estimates["label_share"].value < MOST_LABEL_SHARE


def is_discrete(estimates: Estimates) -> bool:
    return estimates["separation"].interval()[0] > LEAST_SEPARATION


def is_label_correlated(estimates: Estimates) -> bool:
    return estimates["label_gap"].value >= CORRELATED_GAP


def is_unlike_a_disease(estimates: Estimates) -> bool:
    """A sign of disease fades gradually among the negatives. An artefact is present or absent."""
    lows = {metric: estimate.interval()[0] for metric, estimate in estimates.items()}
    is_in_negatives = lows["strays"] > FEWEST_OFF_CLASS or lows["negative_separation"] > FAR_APART
    return (
        is_discrete(estimates) and lows["stray_separation"] > LEAST_SEPARATION and is_in_negatives
    )


def has_sick_and_healthy(estimates: Estimates) -> bool:
    """Only wrong labels contradict a clear sign of disease, and no model can tell those."""
    return all(estimates[side].interval()[0] > LEAST_AUC_WITHIN for side in SIDES)


def is_a_source(estimates: Estimates) -> bool:
    return (
        is_label_correlated(estimates)
        and is_unlike_a_disease(estimates)
        and has_sick_and_healthy(estimates)
    )


def is_a_faint_step(estimates: Estimates) -> bool:
    """A faint cue seems gradual. But the label then steps with it, more than the score explains."""
    lows = {metric: estimate.interval()[0] for metric, estimate in estimates.items()}
    is_step = lows["label_share"] > STEP_LABEL_SHARE and lows["strays"] > FEWEST_OFF_CLASS
    return is_step and is_label_correlated(estimates) and has_sick_and_healthy(estimates)


def images_lacking(tested: pd.DataFrame, fewest: tuple[int, int]) -> int:
    """Returns how many more images of the same mix would make enough images and groups."""
    images, groups = fewest
    per_group = len(tested) / max(tested["group_id"].nunique(), 1)
    return max(max(images, math.ceil(groups * per_group)) - len(tested), 0)


class Assessment:
    """Judges one candidate. It fails only if something shows that it is no sign of the disease."""

    def __init__(
        self, row: pd.Series, found: Discoveries, limits: Limits, disease: Collection[str]
    ) -> None:
        self.row, self.found, self.limits, self.name = row, found, limits, row["candidate"]
        keys = row[["task", "class_name", "threshold"]].dropna().to_dict()
        rows = where(found.summary, candidate=self.name)
        stored = {own["metric"]: Estimate.from_row(own, **keys) for _, own in rows.iterrows()}
        # Stored results may lack these.
        self._estimates = {name: Estimate(name, 0) for name in ("label_gap", *SIDES)} | stored
        self._z = corrected(Z_95, len(found.candidates))
        self._has_edit = "rate_change" in stored
        self._is_confirmed = row["evidence"] != UNCONFIRMED
        # Unlike a description, a name cannot come to mean another factor.
        self._is_declared = self.name in map(candidate_name, disease)
        self._is_accepted = self._is_declared or fold(row["description"]) in map(fold, disease)

    @property
    def is_left_to_a_person(self) -> bool:
        """A factor that follows the label may show no gap within a class, and be a cue."""
        follows_label = self._estimates["label_share"].interval()[0] > MOST_LABEL_SHARE
        matters = follows_label or self._exceeds("difference") or self._exceeds("rate_change")
        return matters and not self.finding() and not self._is_accepted

    def finding(self) -> Finding | None:
        """A candidate that passes has no finding of its own."""
        if not any(self._is_large(metric) for metric in ("difference", "rate_change")):
            return None
        is_free = self._is_confirmed and is_unexplained(self._estimates, self.row["p_label"])
        if not is_free and (verdict := self._verdict_as_nuisance):
            return self._finding(verdict, NUISANCES[self.row["nuisance"]], EITHER)
        if is_free:
            share = number(max(self._estimates["label_share"].value, 0), PERCENT)
            why = f"The diagnoses explain only {share} of their higher scores."
            is_seen = self._exceeds("difference") and is_discrete(self._estimates)
            if is_seen or self._exceeds("rate_change"):
                return self._finding("fail", why, RETRAIN)
            return self._finding("inconclusive", f"{why} {NO_EDIT}", RETRAIN)
        if self._is_accepted or not (self._is_unsettled or self._is_correlated):
            return None
        why = UNSETTLED if self._is_unsettled else CORRELATED
        return self._finding("inconclusive", why, EITHER)

    @property
    def _verdict_as_nuisance(self) -> Verdict | None:
        """Judges the gap in decisions by the limit for what no column names."""
        estimates, nuisance = self._estimates, self.row.get("nuisance")  # Stored ones may lack it.
        if pd.isna(nuisance) or self._is_declared:
            return None
        difference, limit = estimates["difference"], self.limits.acquisition
        low, is_correlated = difference.interval(self._z)[0], is_label_correlated(estimates)
        # The gap may come from the disease beside the factor. But an edit may miss the factor too.
        is_refuted = self._has_edit and not self._is_large("rate_change")
        is_shown = self._exceeds("rate_change") if nuisance == SOURCE else not is_refuted
        if nuisance == ACQUISITION:  # The search mixes a gradual one with the disease.
            is_shown = is_shown and estimates["separation"].interval()[0] > CLEAR_CUT
        # A model gains little by a factor that hardly goes with the label.
        if is_shown and low > (limit if is_correlated else 2 * limit):
            return "fail"
        is_likely = is_correlated and not is_refuted and difference.value > limit
        return "inconclusive" if low > limit or is_likely else None

    @property
    def _is_unsettled(self) -> bool:
        """The labels speak against it before the correction, or it is too rare for any test."""
        estimates = self._estimates
        if estimates["score_gap"].reason and is_discrete(estimates) and self._exceeds("difference"):
            return not estimates["label_share"].value >= MOST_LABEL_SHARE
        p_label = self.row["p_label"] / len(self.found.candidates)
        is_doubtful = self.row["p_label"] < 1 and is_unexplained(estimates, p_label)
        return is_doubtful and (self._is_confirmed or is_discrete(estimates))

    @property
    def _is_correlated(self) -> bool:
        """An edit overrides an observed gap, which may come from the disease beside the factor."""
        metric = "rate_change" if self._has_edit else "difference"
        matters = self._exceeds(metric) or (self._exceeds("difference") and self._is_large(metric))
        is_odd = is_unlike_a_disease(self._estimates) or is_a_faint_step(self._estimates)
        return self._is_confirmed and matters and is_odd

    def _finding(self, verdict: Verdict, why: str, advice: str) -> Finding:
        row, effect, limit = self.row, self.effect, self.limits.reliance
        if is_edited := effect.metric == "rate_change":
            how = self.under_the_edit
        else:
            says = self._says(effect.value)
            how = f"Among images of the same class, the model predicts {says} in these."
            if self._has_edit and not self._is_large("rate_change"):
                how += f" An edit does not confirm that. {self.under_the_edit}"
        reason = f"{number(row['share'], PERCENT)} of the images stand apart: {row['description']}."
        if pd.notna(row["goes_with"]):
            reason += f" They go with {row['goes_with']}."
        low, high = Comparison(effect, AcceptanceRange(most=limit)).outcome(self._z).bounds
        details = effect.keys | {"value": effect.value, "low": low, "high": high}
        details |= {"limit": limit, "most": limit, "metric": effect.metric}
        details |= {"basis": EDITED if is_edited else REAL}
        advice = advice if verdict == "fail" else f"{advice} {MORE}"
        fields = {"advice": advice.format(self.name), "details": details}
        return HIDDEN.finding(verdict, f"{reason} {how} {why}", self.name, **fields)

    @property
    def effect(self) -> Estimate:
        """The one effect that every sentence and table gives for the candidate."""
        is_edited = self._exceeds("rate_change") or not self._is_large("difference")
        return self._estimates["rate_change" if is_edited and self._has_edit else "difference"]

    @property
    def under_the_edit(self) -> str:
        strength, change = (self._estimates[own].value for own in ("reach", "rate_change"))
        part = "" if strength >= FULL_STRENGTH else f", at {strength:{PERCENT}} strength,"
        if self.row.get("is_added", True):
            edit = "Adding this to other images"
        else:
            edit, change = "Taking this away from them", -change
        return f"{edit}{part} makes the model predict {self._says(change)}."

    def _says(self, change: float) -> str:
        name = class_in(self._estimates["difference"]) or "positive"
        return f"{name} {points(change)} {'less' if change < 0 else 'more'} often"

    def _is_large(self, metric: str) -> bool:
        return metric in self._estimates and self._estimates[metric].value > self.limits.reliance

    def _exceeds(self, metric: str) -> bool:
        limit = self.limits.reliance
        return self._is_large(metric) and self._estimates[metric].interval(self._z)[0] > limit


def assessments(found: Discoveries, limits: Limits, disease: Collection[str]) -> list[Assessment]:
    return [Assessment(row, found, limits, disease) for _, row in found.candidates.iterrows()]
