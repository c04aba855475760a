"""Tells a model that relies on acquisition from a flattered one, and from images that hide it."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from shortcut_audit.audits.acquisition.division import Division
from shortcut_audit.audits.acquisition.results import METRICS
from shortcut_audit.core.checks import AcceptanceRange, Check, Comparison, class_in
from shortcut_audit.core.estimates import Estimate
from shortcut_audit.core.findings import REAL, VERDICTS, Finding
from shortcut_audit.core.thresholds import least_rates
from shortcut_audit.core.wording import PERCENT, count, number, points, rounded_up
from shortcut_audit.data.discovered import ACQUISITION
from shortcut_audit.data.looks import WHOLLY_APART

# The border predicts the label if its AUC is surely above this.
LEAST_BORDER_AUC = 0.55
# From this AUC on it all but gives the label away, and only distinct looks can be adjusted for.
TELLING_BORDER_AUC = 0.95
# The border of one source holds some disease, which gives gradual looks a gap of up to this size.
GRADUAL_GAP = 0.35
# A model that beats the border's AUC by less may read the same thing, whatever that is.
LEAST_LEAD = 0.02
# Even weak looks matter where the border comes this near to the model.
RIVAL_LEAD = 0.05
# Fewer pairs of a positive and a negative that were taken alike say little about a model.
FEWEST_PAIRS = 25
# Gradual looks put many images on the wrong side, so they need more.
FEWEST_GRADUAL_PAIRS = 50
# This many pairs give the adjusted AUC to within about 0.07.
WANTED_PAIRS = 100
# Below this share of a common pattern, the images have no centre that differs from their border.
LEAST_LAYOUT = 0.1
# A smaller adjustment lies within the method's error.
LEAST_FLATTERY = 0.03

RELIES = Check(ACQUISITION, "Reliance on how the images were taken")
FLATTERS = Check(ACQUISITION, "A test set that flatters the model", role="data")
CANNOT_TELL = Check(ACQUISITION, "Disease and acquisition cannot be told apart", role="data")
CONTRADICTING = (
    "images that contradict the shortcut: negatives from where most positives were taken, and "
    "positives from where most negatives were."
)
RETRAIN = f"Retrain with {CONTRADICTING}"
SWITCH = (
    "Only where the disease itself reaches the image's edge, go without this check: pass "
    "`acquisition=False`, or list a study's `audits` without it."
)


def finding_of(divisions: Sequence[Division]) -> Finding:
    """Returns the finding of the worst of a task's classes. A larger adjustment breaks ties."""
    ordered = sorted(divisions, key=lambda division: -division.adjustment)
    findings = (Assessment(division, len(divisions)).finding() for division in ordered)
    return min(findings, key=lambda finding: VERDICTS.index(finding.verdict))


class Assessment:
    """Judges one division. A fail is corrected for the number of `classes`."""

    def __init__(self, division: Division, classes: int) -> None:
        self.division, self.classes, self.limits = division, classes, division.criteria.limits
        self.border_auc = division.estimates["border_auc"]
        self.adjusted_auc = division.estimates["adjusted_auc"]

    def finding(self) -> Finding:
        division, finding = self.division, self._finding()
        finding = replace(finding, reason=f"{self._headline} {finding.reason}")
        if finding.verdict != "pass":
            finding = replace(finding, cause=division.associations["mirrors"] or division.fact)
        return finding.about(**division.outcome.keys, basis=REAL)

    def _finding(self) -> Finding:
        division = self.division
        if not (self._is_seen or division.fact):
            border = number(self.border_auc.value)
            reason = f"The border alone has an AUC of {border}, as that of a single source may."
            return RELIES.finding("pass", reason, ACQUISITION)
        reliance = self._reliance() if self._is_seen else None
        if self._is_blurred:
            return self._cannot_tell()
        if reliance and reliance.verdict == "fail":
            advice = f"{RETRAIN} {SWITCH}"
            if not (doubt := self._doubt):
                return replace(reliance, advice=advice)
            reason = f"{reliance.reason} But {doubt}, so the looks may be the disease."
            return CANNOT_TELL.finding("inconclusive", reason, ACQUISITION, advice=advice)
        is_earned = self.adjusted_auc.interval()[0] >= self.limits.auc
        is_settled = is_earned and (not reliance or reliance.verdict == "pass")
        if division.alike.pairs < FEWEST_PAIRS and not is_settled:
            return self._cannot_tell()
        flattery = self._flattery(reliance)
        if reliance and reliance.verdict == "inconclusive" and flattery.verdict != "fail":
            return replace(reliance, advice=self._advice(reliance))
        return flattery

    def _reliance(self) -> Finding | None:
        difference = self.division.estimates["look_difference"]
        name = class_in(difference) or "positive"
        says = f"{name} {points(difference.value if difference.statistic else 0)}"
        sentence = (
            f"{self._looks} Among images of the same class, the model predicts {says} "
            f"{'less' if difference.value < 0 else 'more'} often with that look."
        )
        limit = round(self.division.limit_for(self.division.looks), 2)
        comparison = Comparison(difference, AcceptanceRange(-limit, limit))
        check = replace(RELIES, sentence=lambda _: sentence)
        return check.evaluate([comparison], ACQUISITION, planned=self.classes)

    def _cannot_tell(self) -> Finding:
        pairs = count(round(self.division.alike.pairs), "pair")
        reason = (
            f"{self._looks} The border alone has an AUC of {number(self.border_auc.value)}, and "
            f"about {pairs} of a positive and a negative were taken alike. So these images cannot "
            "show whether the model sees the disease."
        )
        advice = f"{self._collect} {SWITCH}"
        return CANNOT_TELL.finding("inconclusive", reason, ACQUISITION, advice=advice)

    def _flattery(self, reliance: Finding | None) -> Finding:
        """A minimum that the model meets only thanks to the looks is not met."""
        if self.division.adjustment < LEAST_FLATTERY:
            return reliance or RELIES.finding("pass", self._looks, ACQUISITION)
        sentence = (
            f"{reliance.reason if reliance else self._looks} The test set flatters the model, so "
            "expect the lower figure where the classes are taken alike."
        )
        check = replace(FLATTERS, sentence=lambda own: sentence + _adjusted_rate(own))
        finding = check.evaluate(list(self._minima()), ACQUISITION)
        if finding and finding.verdict != "pass":
            return replace(finding, advice=self._advice(finding))
        return FLATTERS.finding("pass", sentence, ACQUISITION)

    def _minima(self) -> Iterator[Comparison]:
        division, outcome, limits = self.division, self.division.outcome, self.limits
        rates = least_rates(outcome.task, division.criteria.requirements, limits, outcome.label)
        for metric, least in zip(METRICS, (limits.auc, *rates), strict=True):
            if division.plain[metric] >= least:
                yield Comparison(division.estimates[f"adjusted_{metric}"], AcceptanceRange(least))

    @property
    def _is_seen(self) -> bool:
        """Whether the looks are more than what any one source would show."""
        division, border = self.division, self.border_auc.value
        predicts = self.border_auc.interval()[0] > LEAST_BORDER_AUC
        is_rival = border >= max(self.limits.auc, division.plain["auc"] - RIVAL_LEAD)
        is_marked = division.looks.are_distinct or division.label_gap >= GRADUAL_GAP
        return division.looks.separation >= WHOLLY_APART or (predicts and (is_marked or is_rival))

    @property
    def _is_blurred(self) -> bool:
        """Gradual looks that all but equal the label may be the disease as well as a source."""
        division = self.division
        is_telling = self.border_auc.value >= TELLING_BORDER_AUC
        is_close = is_telling or division.alike.pairs < FEWEST_GRADUAL_PAIRS
        return self._is_seen and is_close and not division.looks.are_distinct

    @property
    def _doubt(self) -> str | None:
        """Why gradual looks could be a disease that fills the image."""
        division = self.division
        if division.looks.are_distinct:
            return None
        if division.appearance.layout < LEAST_LAYOUT:
            return "the images have no centre that differs from their border"
        lead = division.plain["auc"] - self.border_auc.value
        return "the border alone does as well as the model" if lead < LEAST_LEAD else None

    @property
    def _headline(self) -> str:
        adjusted, name = self.adjusted_auc, class_in(self.adjusted_auc)
        opening = f"AUC{f' for {name}' if name else ''} is {number(self.division.plain['auc'])}"
        if adjusted.reason:
            return f"{opening}, but {adjusted.reason}."
        but = "but" if self.division.adjustment >= LEAST_FLATTERY else "and"
        return f"{opening}, {but} {number(adjusted.value)} among images that were taken alike."

    @property
    def _looks(self) -> str:
        division, sentences = self.division, []
        if self._is_seen:
            negatives, positives = (number(share, PERCENT) for share in division.look_shares)
            known = division.associations["goes_with"]
            sentences.append(
                f"{positives} of the positives and {negatives} of the negatives share a look, such "
                "as one scanner's, that shows even at the image's edge."
            )
            sentences += [f"Those images go with {known}."] if known else []
        if division.fact:
            sentences.append(f"The label goes with {division.fact}.")
        return " ".join(sentences)

    @property
    def _collect(self) -> str:
        lacking = max(WANTED_PAIRS - self.division.alike.pairs, 0)
        return f"Collect at least {rounded_up(lacking):,} test {CONTRADICTING}"

    def _advice(self, finding: Finding) -> str | None:
        """Contradicting test images help where they are few. More of them change no fail."""
        if finding.verdict != "fail" and self.division.alike.pairs < WANTED_PAIRS:
            return self._collect
        return None if "more_cases" in finding.details else RETRAIN


def _adjusted_rate(estimate: Estimate) -> str:
    name = estimate.metric.removeprefix("adjusted_")
    return f" Its {name} there is {number(estimate.value, PERCENT)}." if name != "auc" else ""
