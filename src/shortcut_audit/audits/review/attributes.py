"""Compares the gaps between an attribute's levels with their limits."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from shortcut_audit.audits.review import criteria
from shortcut_audit.audits.subgroups.evaluation import EvaluationSet
from shortcut_audit.audits.subgroups.measures import FEWEST_FOR_RATE, GAP_TERMS
from shortcut_audit.audits.subgroups.performance import RATES, PartitionEstimates
from shortcut_audit.core.checks import AcceptanceRange, Comparison, Weight
from shortcut_audit.core.errors import listing
from shortcut_audit.core.estimates import Estimate
from shortcut_audit.core.findings import REAL, VERDICTS, Finding, Unexamined
from shortcut_audit.core.limits import Limits, is_healthy
from shortcut_audit.core.metrics import positive_classes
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
# From this many levels on, chance alone would often keep a fair model from settling them all.
MANY_LEVELS = 8
# One of so many levels lies this many standard errors too low about once in twenty times.
CHANCE_Z = 2.5
# A level lacks a class by design, and not by chance, if it has this many times fewer than expected.
SHORTFALL = 10
# With small levels, any spread that differs from zero exceeds its limit. So it is corrected like
# this many comparisons, and has to be as sure as a clear gap.
SPREAD_TESTS = 10


@dataclass(frozen=True)
class GapReview:
    cases: EvaluationSet
    limits: Limits
    # The model has to pass at this threshold. Gaps at another threshold can only fail it.
    threshold: float | None

    def comparison(self, gap: Estimate, weight: Weight, among: int = 1) -> Comparison:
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
        among *= self._fact_levels if gap.keys["attribute"] in self.cases.facts else 1
        return Comparison(gap, limit, weight, min(limits.undetected, 2 * limit.size), among)

    @cached_property
    def _fact_levels(self) -> int:
        return sum(len(self.cases.levels[name].categories) for name in self.cases.facts)

    @cached_property
    def _required_levels(self) -> int:
        named = (name for name in self.cases.varying if name not in self.cases.facts)
        return sum(len(self.major_levels(name)) for name in named)

    def major_levels(self, name: str) -> list[str]:
        minor = self.cases.minor_levels(name)
        return [level for level in self.cases.levels[name].categories if level not in minor]

    def of_attribute(
        self, name: str, estimates: PartitionEstimates, finer: Sequence[PartitionEstimates]
    ) -> Iterator[Finding]:
        """The `finer` groups of an attribute with numbers block a pass only with a clear gap.

        So does a fact of the files, of which there are many.
        """
        is_fact = name in self.cases.facts
        major = set() if is_fact else set(self.major_levels(name))
        comparisons = list(self._of_levels(name, estimates, major))
        further = [comparison for own in finer for comparison in self._of_finer(own)]
        for check, metrics in METRICS_BY_CHECK.items():
            finding, hidden = (
                check.evaluate(
                    [own for own in some if own.estimate.metric in metrics], name, len(self.cases)
                )
                for some in (comparisons, further)
            )
            verdict = finding.verdict if finding else "pass"
            if hidden and VERDICTS.index(hidden.verdict) < VERDICTS.index(verdict):
                finding = hidden
            if not finding:
                continue
            # A pass says something only where the levels were settled.
            if finding.verdict != "pass" or (not finding.waived if is_fact else len(major) > 1):
                yield finding.about(basis=REAL)

    def of_spread(self, name: str, spreads: Sequence[Estimate], are_levels: bool) -> Finding | None:
        """Levels are settled one by one, so their spread can only fail. Single values are not."""
        # At half the limit, one level in forty lies beyond the limit.
        limit = AcceptanceRange(most=self.limits.subgroup / 2)
        weight = Weight.OPTIONAL if are_levels else Weight.MINOR
        comparisons = [Comparison(spread, limit, weight) for spread in spreads]
        finding = criteria.SPREAD.evaluate(
            comparisons, name, len(self.cases), SPREAD_TESTS * len(spreads)
        )
        if finding and (finding.verdict != "pass" or (are_levels and not finding.waived)):
            return finding.about(basis=REAL)
        return None

    def _of_levels(
        self, name: str, estimates: PartitionEstimates, major: set[str]
    ) -> Iterator[Comparison]:
        absent = self._absent(name)
        for gap in estimates.gaps:
            level, label = gap.keys["level"], gap.keys.get("class_name")
            is_absent = any((level, label, rate) in absent for rate in GAP_TERMS[gap.metric])
            is_required = level in major and major - {level, BLANK} and not is_absent
            comparison = self.comparison(gap, Weight.REQUIRED if is_required else Weight.MINOR)
            if is_required and self._required_levels >= MANY_LEVELS:
                undetected = min(self.limits.undetected_among_many, 2.5 * comparison.limit.size)
                comparison = replace(
                    comparison, undetected=undetected, among=self._required_levels, chance=CHANCE_Z
                )
            yield comparison
        yield from (self.comparison(gap, Weight.MINOR) for gap in estimates.extremes)

    def _of_finer(self, estimates: PartitionEstimates) -> Iterator[Comparison]:
        """The ends overlap, and gaps are most often found there, so they count as one group."""
        kind, classes = estimates.partition.kind, len(positive_classes(len(self.cases.classes)))
        among = classes * (1 if kind == "end" else len(estimates.partition.keys))
        for gap in estimates.gaps:
            comparison = self.comparison(gap, Weight.MINOR, among)
            is_beyond = comparison.limit.excess(gap.value) > 0
            can_block = is_beyond and gap.metric.removesuffix("_gap") in (*RATES, "auc")
            yield comparison if can_block else replace(comparison, weight=Weight.OPTIONAL)

    def _absent(self, name: str) -> list[tuple[str, str, str]]:
        """Lists each level, class and rate that has no cases, as at a site of healthy controls.

        A rate is left open only where two other levels have it to compare. A site that has only
        the sick is no such case, since it will see the healthy once the model is in use.
        """
        absent = list[tuple[str, str, str]]()
        counts = self.cases.class_counts(self.cases.levels[name].codes)
        sizes, levels = counts.sum(axis=1), self.cases.levels[name].categories
        is_major = levels.isin(self.major_levels(name))
        for label in positive_classes(len(self.cases.classes)):
            class_name = self.cases.classes[label]
            sides = counts[:, label], sizes - counts[:, label]
            for rate, side in zip(RATES, sides, strict=True):
                expected = sizes * side.sum() / sizes.sum()
                lacks = (side < FEWEST_FOR_RATE) & (SHORTFALL * (side + 1) <= expected) & is_major
                is_of_the_sick = (rate == "sensitivity") != is_healthy(class_name)
                if is_of_the_sick and (is_major & ~lacks & (levels != BLANK)).sum() >= 2:
                    absent += ((level, class_name, rate) for level in levels[lacks])
        return absent

    def of_pairs(self, gaps: Sequence[Estimate], picked_from: float) -> Finding | None:
        """Pairs are many and small, so they can fail a model but cannot block its pass.

        The correction is for the `picked_from` times as many that there are.
        """
        metrics = (*RATE_METRICS, "auc_gap")
        comparisons = [
            self.comparison(gap, Weight.OPTIONAL) for gap in gaps if gap.metric in metrics
        ]
        measured = sum(not own.estimate.reason for own in comparisons)
        finding = criteria.SUBGROUP.evaluate(
            comparisons, PAIRS, planned=round(picked_from * measured)
        )
        if finding and (finding.verdict == "fail" or not finding.waived):
            return finding.about(basis=REAL)
        return None

    def unexamined(self, name: str) -> Iterator[Unexamined]:
        levels, minor = self.cases.levels[name], self.cases.minor_levels(name)
        if name in self.cases.facts:
            return
        if self.cases.finer.get(name) and not self.cases.is_quantity(name):
            what = f"The attribute {name} as a quantity: its numbers were taken for codes."
            yield Unexamined(what, "If they measure something, give the attribute `bins`.")
        absent = self._absent(name)
        for rate in RATES:
            if lacking := {level: None for level, _, own in absent if own == rate}:
                what = f"The {rate} with {name} {listing(lacking, 3)}: a class has next to no case."
                yield Unexamined(what, "If that class can occur there, add test images of it.")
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
