"""Intervals that hold for many estimates at once, from their bootstrap standard errors.

Percentiles cannot reach so far into the tails, and have no width where all cases are alike.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri

from shortcut_audit.core.bootstrap import MIN_DEFINED_SHARE, Replicates
from shortcut_audit.core.summaries import Row, missing

ALPHA = 0.05
TOO_FEW = "too few cases"


@dataclass(frozen=True)
class Share:
    """A value from 0 to 1, with the number of independent cases behind it."""

    replicates: Replicates
    cases: int

    def bounds(self, z: float) -> tuple[float, float]:
        """Wilson's, for as many cases as would give the bootstrap's variance."""
        p, variance = self.replicates[0], np.nanvar(self.replicates[1:])
        n = p * (1 - p) / variance if variance > 1e-12 and 0 < p < 1 else self.cases
        reach = z * np.sqrt(p * (1 - p) / n + (z / 2 / n) ** 2)
        low, high = ((p + z**2 / 2 / n + side * reach) / (1 + z**2 / n) for side in (-1, 1))
        return max(0, min(low, p)), min(1, max(high, p))


@dataclass(frozen=True)
class Gap:
    own: Share
    rest: Share

    @property
    def replicates(self) -> Replicates:
        return self.own.replicates - self.rest.replicates

    def bounds(self, z: float) -> tuple[float, float]:
        """Newcombe's (1998), from the two intervals."""
        (a, b), (c, d) = (
            np.abs(np.subtract(s.bounds(z), s.replicates[0])) for s in (self.own, self.rest)
        )
        return self.replicates[0] - np.hypot(a, d), self.replicates[0] + np.hypot(b, c)


@dataclass(frozen=True)
class Change:
    """A mean of changes in rates. `cases` has the independent cases behind each of the rates."""

    replicates: Replicates
    cases: Sequence[int]
    # A bias that it may have. The interval reaches on to the value without it.
    bias: float = 0

    def bounds(self, z: float) -> tuple[float, float]:
        # Where no decision changed, Wilson's bound says how many still might.
        least = np.mean([z**2 / (n + z**2) for n in self.cases]) / np.sqrt(len(self.cases))
        value, reach = self.replicates[0], max(z * np.nanstd(self.replicates[1:]), least)
        low, high = sorted([value, value - self.bias])
        return max(low - reach, -1), min(high + reach, 1)


@dataclass(frozen=True)
class Pending:
    """A row that waits for the rest of its family. A text says why it has no estimate."""

    keys: Row
    metric: str
    n: int
    estimate: Share | Gap | Change | str


def corrected(family: Sequence[Pending]) -> Iterator[Row]:
    """After Bonferroni: all intervals of one metric hold together 95% of the time."""
    usable = [_usable(own.estimate) for own in family]
    metrics = [own.metric for own, found in zip(family, usable, strict=True) if found]
    for own, found in zip(family, usable, strict=True):
        if found:
            low, high = found.bounds(ndtri(1 - ALPHA / 2 / metrics.count(own.metric)))
            row = {"metric": own.metric, "value": found.replicates[0], "low": low, "high": high}
            if isinstance(found, Change) and found.bias:
                row["bias"] = found.bias
        else:
            row = missing(
                own.metric, own.n, own.estimate if isinstance(own.estimate, str) else TOO_FEW
            )
        yield own.keys | row | {"n": own.n}


def _usable(estimate: Share | Gap | Change | str) -> Share | Gap | Change | None:
    if isinstance(estimate, str):
        return None
    defined = np.isfinite(estimate.replicates)
    return estimate if defined[0] and defined.mean() >= MIN_DEFINED_SHARE else None
