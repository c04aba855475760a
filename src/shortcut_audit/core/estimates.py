"""Estimates that give an interval at any level, so that a check can correct for their number.

Bootstrap percentiles cannot reach far into the tails, and have no width where all cases are
alike. So these intervals come from the replicates' variance.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cache, cached_property
from statistics import NormalDist
from typing import Any

import numpy as np
import pandas as pd

from shortcut_audit.core.bootstrap import Replicates
from shortcut_audit.core.summaries import Row

Bounds = tuple[float, float]
Z_95 = NormalDist().inv_cdf(0.975)
TOO_FEW = "too few cases"
# With fewer effective cases, Wilson's interval can miss the truth one time in ten.
FEW_CASES = 20
# With this many, Student's t is as good as normal.
MANY_CASES = 1000
# In a gap, the classes weigh equally, unless one has fewer cases than this on a side.
FULL_WEIGHT = 20


@cache
def corrected(z: float, comparisons: int) -> float:
    """The Bonferroni-corrected normal quantile, for simultaneous intervals at the level of `z`."""
    return -NormalDist().inv_cdf(NormalDist().cdf(-z) / max(comparisons, 1))


@cache
def student(z: float, freedom: int) -> float:
    """The quantile of Student's t that leaves as much in its tail as the normal `z` does."""
    from scipy.special import ndtr, stdtrit  # Few steps need SciPy.

    return -float(stdtrit(max(freedom, 1), ndtr(-z)))


class Statistic(ABC):
    """A value that knows its own uncertainty."""

    @property
    @abstractmethod
    def value(self) -> float: ...

    @abstractmethod
    def bounds(self, z: float) -> Bounds:
        """The interval that reaches `z` standard errors to either side."""

    @property
    def irreducible(self) -> Bounds:
        """What remains of the interval however many cases there are."""
        return self.value, self.value


@dataclass(frozen=True)
class Mean(Statistic):
    """Any statistic whose resamples are about normal."""

    replicates: Replicates

    @cached_property
    def value(self) -> float:
        return float(self.replicates[0])

    @cached_property
    def variance(self) -> float:
        return _variance(self.replicates)

    def bounds(self, z: float) -> Bounds:
        reach = z * math.sqrt(self.variance)
        return self.value - reach, self.value + reach


@dataclass(frozen=True)
class Proportion(Mean):
    """A value from 0 to 1, with Wilson's interval for its effective number of cases.

    With few of those, the interval is Clopper and Pearson's exact one.
    """

    groups: float
    # A few groups can agree by chance, so the effective number is never taken to be above this.
    most_cases: float = math.inf

    def bounds(self, z: float) -> Bounds:
        p, n = self.value, self._effective_cases(z)
        if n < FEW_CASES:
            return _exact(min(max(p, 0), 1) * n, n, z)
        reach = z * math.sqrt(max(p * (1 - p), 0) / n + (z / 2 / n) ** 2)
        low, high = ((p + z**2 / 2 / n + side * reach) / (1 + z**2 / n) for side in (-1, 1))
        return max(0, min(low, p)), min(1, max(high, p))

    def _effective_cases(self, z: float) -> float:
        """A variance from few groups is itself uncertain (Korn and Graubard, 1998)."""
        p, most = self.value, self.most_cases
        if not (self.variance > 1e-14 and 0 < p < 1):
            return min(self.groups, most)
        n = min(p * (1 - p) / self.variance, most)
        if n <= self.groups:
            return n
        images, groups = (round(min(size, MANY_CASES)) for size in (most, self.groups))
        n *= (student(z, images - 1) / student(z, groups - 1)) ** 2
        # So many groups cannot show that their images correlate by less than one in as many.
        return min(max(n, self.groups), self.groups**2)


@dataclass(frozen=True)
class Contrast(Statistic):
    """A weighted sum, with an interval from those of its terms (Newcombe, 1998; Zou, 2008)."""

    terms: Sequence[tuple[float, Mean]]
    offset: float = 0

    @cached_property
    def value(self) -> float:
        return self.offset + sum(weight * term.value for weight, term in self.terms)

    @property
    def replicates(self) -> Replicates:
        return sum((weight * term.replicates for weight, term in self.terms), np.array(self.offset))

    def bounds(self, z: float) -> Bounds:
        reaches = [
            sorted(weight * (bound - term.value) for bound in term.bounds(z))
            for weight, term in self.terms
        ]
        down, up = (self._dependence * math.hypot(*side) for side in zip(*reaches, strict=True))
        return max(self.value - down, -1), min(self.value + up, 1)

    @cached_property
    def _dependence(self) -> float:
        """Terms that share patients can vary together, which widens the interval."""
        independent = sum(weight**2 * term.variance for weight, term in self.terms)
        if not independent > 1e-14:
            return 1
        return max(1, math.sqrt(_variance(self.replicates) / independent))


@dataclass(frozen=True)
class Change(Mean):
    """A mean of paired changes in rates. `groups` has the independent cases behind each rate."""

    groups: Sequence[float]
    # How far below and above the value the truth may lie for other reasons than chance.
    allowance: Bounds = (0, 0)

    @property
    def irreducible(self) -> Bounds:
        return self.value - self.allowance[0], self.value + self.allowance[1]

    def bounds(self, z: float) -> Bounds:
        # Where no decision changed, Wilson's bound says how many still might.
        least = np.mean([z**2 / (n + z**2) for n in self.groups]) / math.sqrt(len(self.groups))
        # The degrees of freedom are Welch's, for rates whose cases vary alike.
        sizes = np.fmax(self.groups, 2)
        freedom = (1 / sizes).sum() ** 2 / (1 / sizes**2 / (sizes - 1)).sum()
        error = math.sqrt(self.variance * (1 + 1 / freedom))
        reach, (low, high) = max(student(z, round(freedom)) * error, float(least)), self.irreducible
        return max(low - reach, -1), min(high + reach, 1)


@dataclass(frozen=True)
class Increasing(Statistic):
    """A function that rises with each of its arguments. Its interval errs on the wide side."""

    function: Callable[..., float]
    arguments: Sequence[Statistic]

    @property
    def value(self) -> float:
        return self.function(*(argument.value for argument in self.arguments))

    def bounds(self, z: float) -> Bounds:
        lows, highs = zip(*(argument.bounds(z) for argument in self.arguments), strict=True)
        return self.function(*lows), self.function(*highs)


@dataclass(frozen=True)
class Stated(Statistic):
    """A value with its 95% interval, as a summary has it."""

    middle: float
    low: float
    high: float

    @property
    def value(self) -> float:
        return self.middle

    def bounds(self, z: float) -> Bounds:
        low, high = (self.value + (end - self.value) * z / Z_95 for end in (self.low, self.high))
        return low, high


@dataclass(frozen=True)
class Estimate:
    """One row of a summary, before it is written."""

    metric: str
    n: int
    statistic: Statistic | None = None
    # Why the estimate has no interval, or no value either.
    reason: str | None = None
    keys: Row = field(default_factory=dict)
    # The number of estimates among which this one was picked as the most extreme.
    candidates: int = 1

    @classmethod
    def from_row(cls, row: Row | pd.Series, **keys: Any) -> "Estimate":
        """Builds an estimate from a row of a summary."""
        statistic = None
        if pd.notna(value := row.get("value", math.nan)):
            statistic = Stated(value, *(row.get(end, math.nan) for end in ("low", "high")))
        reason = None if pd.notna(row.get("low")) else row["reason"]
        return cls(row["metric"], int(row["n"]), statistic, reason, keys)

    @property
    def value(self) -> float:
        return float(self.statistic.value) if self.statistic else math.nan

    def interval(self, z: float = Z_95) -> Bounds:
        return self._plain_interval if z == Z_95 else self._interval(z)

    @cached_property
    def _plain_interval(self) -> Bounds:
        return self._interval(Z_95)

    def _interval(self, z: float) -> Bounds:
        if not self.statistic:
            return math.nan, math.nan
        return self.statistic.bounds(corrected(z, self.candidates) if self.candidates > 1 else z)

    def to_row(self) -> Row:
        low, high = (math.nan, math.nan) if self.reason else self.interval()
        numbers = {"value": self.value, "low": low, "high": high, "n": self.n}
        return self.keys | {"metric": self.metric, "reason": self.reason} | numbers


def replicate_row(estimate: Estimate) -> Row:
    """The estimate with its resamples, from which another model's can be subtracted."""
    statistic, row = estimate.statistic, {"metric": estimate.metric, "reason": estimate.reason}
    replicates = statistic.replicates if isinstance(statistic, Mean | Contrast) else [math.nan]
    groups = statistic.groups if isinstance(statistic, Proportion | Change) else estimate.n
    return (
        estimate.keys | row | {"n": estimate.n, "groups": np.min(groups), "replicates": replicates}
    )


def _exact(hits: float, n: float, z: float) -> Bounds:
    from scipy.special import betaincinv, ndtr  # Few steps need SciPy.

    low, low_of_rest = (
        betaincinv(k, n - k + 1, ndtr(-z)) if k > 0 else 0 for k in (hits, n - hits)
    )
    return float(low), float(1 - low_of_rest)


def _variance(replicates: Replicates) -> float:
    draws = replicates[1:][np.isfinite(replicates[1:])]
    # NumPy's own `var` takes three times as long, and a review needs thousands.
    centred = draws - draws.sum() / max(len(draws), 1)
    return float(centred @ centred) / len(draws) if len(draws) else math.nan
