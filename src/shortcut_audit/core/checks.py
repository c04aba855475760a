"""Turns estimates into a verdict, by comparing intervals with limits that were set beforehand.

Showing that all of a check's comparisons lie within their limits needs no correction for their
number. Showing that one lies beyond its limit does. So an interval is a plain 95% interval on the
side that a pass rests on, and is Bonferroni-corrected on the side that a fail rests on.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from enum import Enum, auto
from typing import Any

from shortcut_audit.core.estimates import Z_95, Bounds, Estimate, corrected
from shortcut_audit.core.findings import Finding, Role, Verdict
from shortcut_audit.core.wording import count, rounded_up

# A gap is clear if it lies this many standard errors from zero, which chance does once in 700.
CLEAR_Z = 3
# A value counts as at its limit if it is nearer than this share of the limit or of its complement,
AT_LIMIT_SHARE = 0.05
# or if this many times the images would not settle it.
MOST_SAMPLE_GROWTH = 25
# An interval that reaches further than this is too wide to say that the truth is near the limit.
NARROW_REACH = 0.06


@dataclass(frozen=True)
class AcceptanceRange:
    """The range in which a value is acceptable."""

    least: float = -math.inf
    most: float = math.inf

    @property
    def size(self) -> float:
        return abs(self.most if math.isfinite(self.most) else self.least)

    def verdict(self, low: float, high: float) -> Verdict:
        if high < self.least or low > self.most:
            return "fail"
        return "pass" if self.least <= low and high <= self.most else "inconclusive"

    def excess(self, value: float) -> float:
        """How far a value lies beyond the range. It is negative within."""
        return max(self.least - value, value - self.most)

    def faces_up(self, value: float) -> bool:
        """Whether the upper end is the one that matters for this value."""
        return value - self.most >= self.least - value

    def widened(self, size: float) -> "AcceptanceRange":
        return AcceptanceRange(min(self.least, -size), max(self.most, size))


class Weight(Enum):
    """What an unsettled comparison means for its check. A comparison of any weight can fail it."""

    REQUIRED = auto()
    # A minor comparison blocks a pass only if it shows a clear gap.
    MINOR = auto()
    OPTIONAL = auto()


@dataclass(frozen=True)
class Comparison:
    estimate: Estimate
    limit: AcceptanceRange
    weight: Weight = Weight.REQUIRED
    # Few cases cannot rule out a small gap. If they show no sign of one, this limit applies.
    undetected: float = 0
    # The number of comparisons among which chance could have made this one clear.
    among: int = 1
    # Among many small levels, chance puts some beyond the limit. This many standard errors from
    # zero are then still no sign of a gap.
    chance: float = 0

    @property
    def is_clear(self) -> bool:
        """Whether the estimate differs from zero beyond doubt, in a direction that has a limit."""
        low, high = self.estimate.interval(corrected(CLEAR_Z, self.among))
        return (high < 0 and self.limit.least > -math.inf) or (
            low > 0 and self.limit.most < math.inf
        )

    @property
    def blocks(self) -> bool:
        return self.weight is Weight.REQUIRED or (self.weight is Weight.MINOR and self.is_clear)

    def outcome(self, z: float) -> "Outcome":
        """`z` is corrected for all of the check's comparisons."""
        estimate, limit = self.estimate, self.limit
        plain, wide = estimate.interval(), estimate.interval(z)
        bounds = (wide[0], plain[1]) if limit.faces_up(estimate.value) else (plain[0], wide[1])
        if limit.verdict(*wide) == "fail":
            return Outcome(self, "fail", limit, bounds)
        if limit.verdict(*plain) == "inconclusive" and self._shows_no_gap:
            limit = limit.widened(self.undetected)
        if limit.verdict(*plain) == "pass":
            shown = bounds if limit.verdict(*bounds) == "pass" else plain
            return Outcome(self, "pass", limit, shown)
        return Outcome(self, "inconclusive", limit, bounds)

    @property
    def _shows_no_gap(self) -> bool:
        within = self.limit.excess(self.estimate.value) <= 0
        if self.chance and not within:
            low, high = self.estimate.interval(self.chance)
            within = low <= 0 <= high
        return bool(self.undetected) and within and not self.is_clear


@dataclass(frozen=True)
class Outcome:
    comparison: Comparison
    verdict: Verdict
    limit: AcceptanceRange
    bounds: Bounds

    @property
    def excess(self) -> float:
        return self.comparison.limit.excess(self.comparison.estimate.value)

    @property
    def sure_excess(self) -> float:
        """How far the whole interval lies beyond the limit."""
        return min(map(self.limit.excess, self.bounds))

    @property
    def largest_gap(self) -> float:
        """The largest size that the plain interval leaves possible, where there is a limit."""
        low, high = self.comparison.estimate.interval()
        return max(-low * (self.limit.least > -math.inf), high * (self.limit.most < math.inf), 0)

    @property
    def reach(self) -> float:
        """Half the width of the interval, as far as more cases would narrow it."""
        statistic = self.comparison.estimate.statistic
        assert statistic
        (low, high), (least, most) = self.bounds, statistic.irreducible
        return (high - low - (most - least)) / 2

    def more_cases(self) -> float:
        """How many times as many cases would settle the comparison if the value stayed.

        The result is infinite for a value at its limit, and NaN if sampling error is not the
        obstacle.
        """
        statistic, limit = self.comparison.estimate.statistic, self.limit
        assert statistic
        verdict = limit.verdict(*statistic.irreducible)
        if verdict == "inconclusive":
            return math.nan
        end = int(limit.faces_up(statistic.value) == (verdict == "pass"))
        nearest = statistic.irreducible[end]
        margin, reach = abs(limit.excess(nearest)), abs(self.bounds[end] - nearest)
        at_limit = margin <= AT_LIMIT_SHARE * min(limit.size, 1 - limit.size)
        return (
            math.inf
            if at_limit or reach**2 > MOST_SAMPLE_GROWTH * margin**2
            else (reach / margin) ** 2
        )


def ruling_out(finding: Finding, size: float, what: str) -> Finding:
    """Says what a pass is worth, since few cases rule out only a large gap."""
    size = max(math.ceil(100 * size), 1) / 100
    return finding.about(ruled_out=size).noting(f"The pass rules out {what} of over {size:g}.")


def describe(estimate: Estimate) -> str:
    """Names what is estimated, such as: the sensitivity for “melanoma” with site B."""
    metric = estimate.metric.replace("_", " ").replace("auc", "AUC")
    name = class_in(estimate)
    return f"the {metric}{f' for {name}' if name else ''}{subgroup_in(estimate, ' with ')}"


def class_in(estimate: Estimate) -> str:
    """The estimate's class in quotes, unless it is the 1 or the True of a binary task."""
    name, is_binary = estimate.keys.get("class_name"), estimate.keys.get("threshold") is not None
    return f"“{name}”" if name and not (is_binary and name in ("1", "True")) else ""


def subgroup_in(estimate: Estimate, opening: str = "") -> str:
    """Names the estimate's subgroup, such as: site B and sex F."""
    keys = estimate.keys
    pairs = [(keys.get(f"{p}attribute"), keys.get(f"{p}level")) for p in ("", "other_")]
    words = " and ".join(f"{name} {level}" for name, level in pairs if level)
    return opening + words if words else ""


@dataclass(frozen=True)
class Check:
    """A question with its wording. The subject fills the braces of `title` and `advice`."""

    name: str
    title: str
    sentence: Callable[[Estimate], str] = describe
    advice: str = ""
    role: Role = "model"

    def finding(
        self, verdict: Verdict, reason: str, subject: str | None = None, **fields: Any
    ) -> Finding:
        title, advice = (text.format(subject) for text in (self.title, self.advice))
        fields = {"advice": advice if verdict == "fail" else None} | fields
        return Finding(self.name, self.role, verdict, title, reason, subject, **fields)

    def advised(self, finding: Finding, other: str = "") -> Finding:
        """Gives the advice, and any `other`, where no number of images would settle a finding."""
        if finding.verdict != "inconclusive" or "more_cases" in finding.details:
            return finding
        return replace(finding, advice=f"{self.advice.format(finding.subject)} {other}".strip())

    def evaluate(
        self,
        comparisons: Sequence[Comparison],
        subject: str | None = None,
        images: int = 0,
        planned: int = 0,
    ) -> Finding | None:
        """The finding of the worst comparison, unless none was required and none was settled.

        `images` counts the images that the comparisons were made on. If more were `planned` than
        measured, the correction is for those.
        """
        measured = [comparison for comparison in comparisons if not comparison.estimate.reason]
        z = corrected(Z_95, max(len(measured), planned))
        outcomes = [comparison.outcome(z) for comparison in measured]
        if failed := [outcome for outcome in outcomes if outcome.verdict == "fail"]:
            return self._finding_of(max(failed, key=lambda outcome: outcome.sure_excess), subject)
        unsettled = [outcome for outcome in outcomes if outcome.verdict == "inconclusive"]
        unmeasured = [comparison for comparison in comparisons if comparison.estimate.reason]
        if blocking := [outcome for outcome in unsettled if outcome.comparison.blocks]:
            return self._unsettled(blocking, subject, images)
        if missing := [comparison.estimate for comparison in unmeasured if comparison.blocks]:
            return self._unmeasured(missing, subject)
        passed = [outcome for outcome in outcomes if outcome.verdict == "pass"]
        if not passed:
            return None
        worst = max(
            passed,
            key=lambda outcome: (outcome.comparison.weight is Weight.REQUIRED, outcome.excess),
        )
        finding = self._finding_of(worst, subject)
        if gaps := [outcome.largest_gap for outcome in passed if outcome.comparison.undetected]:
            finding = ruling_out(finding, max(gaps), "gaps")
        waived = [*(outcome.comparison for outcome in unsettled), *unmeasured]
        return replace(finding, waived=tuple(comparison.estimate for comparison in waived))

    def _finding_of(self, outcome: Outcome, subject: str | None) -> Finding:
        estimate, limit = outcome.comparison.estimate, outcome.limit
        numbers = dict(zip(("low", "high"), outcome.bounds, strict=True))
        numbers |= {"value": estimate.value, "limit": limit.size}
        numbers |= {end: value for end, value in vars(limit).items() if math.isfinite(value)}
        keys = estimate.keys | numbers | {"metric": estimate.metric}
        reason = self.sentence(estimate)
        clear = outcome.comparison.is_clear
        return self.finding(outcome.verdict, reason, subject, details=keys, is_clear=clear)

    def _unsettled(self, outcomes: list[Outcome], subject: str | None, images: int) -> Finding:
        worst = max(outcomes, key=lambda outcome: outcome.excess)
        finding, times = self._finding_of(worst, subject), worst.more_cases()
        sentence = "About {:,} more images of the same mix would settle this check."
        if math.isnan(times):
            return finding.noting(
                "More images would not settle this check: the method's own error spans the limit."
            )
        if math.isinf(times) and worst.reach <= NARROW_REACH:
            return finding.noting(
                "The value is at the limit, so more images may not settle this check."
            )
        if math.isinf(times):
            times = (worst.reach / NARROW_REACH) ** 2
            sentence = (
                "There are too few cases to tell. About {:,} more images of the same mix would "
                "show whether the value stays so near the limit."
            )
        elif worst.excess < 0:  # One comparison is enough to fail, and all are needed to pass.
            times = max(filter(math.isfinite, (outcome.more_cases() for outcome in outcomes)))
        more = rounded_up((images or worst.comparison.estimate.n) * (times - 1))
        return finding.about(more_cases=more).noting(sentence.format(more))

    def _unmeasured(self, estimates: list[Estimate], subject: str | None) -> Finding:
        first, others = estimates[0], len(estimates) - 1
        reason = f"We could not judge {describe(first)}: {first.reason}."
        if others:
            reason += f" The same holds for {count(others, 'other comparison')}."
        keys = first.keys | {"metric": first.metric}
        advice = f"Add test images of each class{subgroup_in(first, ' with ')}."
        return self.finding("inconclusive", reason, subject, details=keys, advice=advice)


COVERAGE = Check("coverage", "Shortcuts not examined", role="data")
