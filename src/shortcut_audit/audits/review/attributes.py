"""Compares the gaps between an attribute's levels with their limits."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from shortcut_audit.audits.review import criteria
from shortcut_audit.audits.subgroups.evaluation import EvaluationSet
from shortcut_audit.audits.subgroups.performance import PartitionEstimates
from shortcut_audit.core.checks import AcceptanceRange, Comparison, Weight
from shortcut_audit.core.errors import listing
from shortcut_audit.core.estimates import Estimate
from shortcut_audit.core.findings import REAL, Finding, Unexamined
from shortcut_audit.core.limits import Limits
from shortcut_audit.core.wording import count
from shortcut_audit.data.levels import BLANK, OTHERS

PAIRS = "pairs of attributes"
METRICS_BY_CHECK = {
    criteria.DIFFERENCE: ("difference",),
    criteria.SUBGROUP: ("sensitivity_gap", "specificity_gap"),
    criteria.SUBGROUP_AUC: ("auc_gap",),
    criteria.CALIBRATION: ("calibration_gap", "overconfidence_gap"),
}
# Where the other gaps cannot be measured, the gaps in these metrics already ask for more images.
RATE_METRICS = (*METRICS_BY_CHECK[criteria.DIFFERENCE], *METRICS_BY_CHECK[criteria.SUBGROUP])


@dataclass(frozen=True)
class GapReview:
    cases: EvaluationSet
    limits: Limits
    # The model has to pass at this threshold. Gaps at another threshold can only fail it.
    threshold: float | None

    def comparison(self, gap: Estimate, weight: Weight) -> Comparison:
        limits = self.limits
        limit = {
            "difference": AcceptanceRange(-limits.reliance, limits.reliance),
            "sensitivity_gap": AcceptanceRange(-limits.subgroup),
            "specificity_gap": AcceptanceRange(-limits.subgroup),
            "auc_gap": AcceptanceRange(-limits.auc_gap),
        }.get(gap.metric, AcceptanceRange(-limits.calibration, limits.calibration))
        if gap.keys["level"] == BLANK and "other_level" not in gap.keys:
            # No level is compared with the blanks, so only this shows if every level is worse.
            limit = AcceptanceRange(-limit.size, limit.size)
        is_other_point = gap.keys.get("threshold", self.threshold) != self.threshold
        if is_other_point or (gap.reason and gap.metric not in RATE_METRICS):
            weight = Weight.OPTIONAL
        among = self._fact_levels if gap.keys["attribute"] in self.cases.facts else 1
        return Comparison(gap, limit, weight, min(limits.undetected, 2 * limit.size), among)

    @property
    def _fact_levels(self) -> int:
        return sum(len(self.cases.levels[name].categories) for name in self.cases.facts)

    def major_levels(self, name: str) -> list[str]:
        minor = self.cases.minor_levels(name)
        return [level for level in self.cases.levels[name].categories if level not in minor]

    def of_attribute(
        self, name: str, estimates: PartitionEstimates, narrow: Sequence[Estimate]
    ) -> Iterator[Finding]:
        """The gaps of a numeric attribute's `narrow` bins can fail a check, but never block it.

        The files have many facts, so a fact blocks a pass only where it shows a clear gap.
        """
        is_fact = name in self.cases.facts
        major = set() if is_fact else set(self.major_levels(name))

        def weight(gap: Estimate) -> Weight:
            level = gap.keys["level"]
            return Weight.REQUIRED if level in major and major - {level, BLANK} else Weight.MINOR

        comparisons = [self.comparison(gap, weight(gap)) for gap in estimates.gaps]
        comparisons += (self.comparison(gap, Weight.MINOR) for gap in estimates.extremes)
        for check, metrics in METRICS_BY_CHECK.items():
            chosen = [
                comparison for comparison in comparisons if comparison.estimate.metric in metrics
            ]
            finding = check.evaluate(chosen, name, len(self.cases))
            optional = [self.comparison(g, Weight.OPTIONAL) for g in narrow if g.metric in metrics]
            if (
                narrow_finding := check.evaluate(optional, name)
            ) and narrow_finding.verdict == "fail":
                finding = finding if finding and finding.verdict == "fail" else narrow_finding
            if not finding:
                continue
            # A pass says something only where the levels were settled.
            if finding.verdict != "pass" or (not finding.waived if is_fact else len(major) > 1):
                yield finding.about(basis=REAL)

    def of_pairs(self, gaps: Sequence[Estimate]) -> Iterator[Finding | Unexamined]:
        """Pairs are many and small, so they can fail a model but cannot block its pass."""
        metrics = (*RATE_METRICS, "auc_gap")
        comparisons = [
            self.comparison(gap, Weight.OPTIONAL) for gap in gaps if gap.metric in metrics
        ]
        finding = criteria.SUBGROUP.evaluate(comparisons, PAIRS)
        if finding and (finding.verdict == "fail" or not finding.waived):
            yield finding.about(basis=REAL)
        elif gaps:
            yield Unexamined(
                "Pairs of attributes: none fails, but some have too few images to rule out a gap.",
                "Add test images.",
            )

    def unexamined(self, name: str) -> Iterator[Unexamined]:
        levels, minor = self.cases.levels[name], self.cases.minor_levels(name)
        if name in self.cases.facts:
            return
        if list(levels.categories) == [OTHERS]:
            why, how = "every value is rare", "Merge its values into a few."
        elif len(self.major_levels(name)) < 2:
            why = f"{'nearly all' if minor else 'all'} test images have one value"
            how = "Add test images with other values."
        elif OTHERS in levels.categories:
            pooled = count(int((levels == OTHERS).sum()), "image")
            why, how = f"its rare values, with {pooled}, are judged as one", "Add test images."
        elif minor:
            why = f"the levels {listing(minor, 3)} are too small to rule out a gap"
            how = "Add test images of those levels."
        else:
            return
        yield Unexamined(f"The attribute {name}: {why}.", how)
