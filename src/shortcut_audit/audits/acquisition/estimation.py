"""Estimates what a model achieves among images that were taken alike."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import product

import numpy as np

from shortcut_audit.core.bootstrap import Bootstrap, Replicates
from shortcut_audit.core.estimates import FULL_WEIGHT, Change, Estimate, Increasing, Proportion
from shortcut_audit.core.metrics import Floats, Integers, Mask
from shortcut_audit.data.looks import DISTINCT, WHOLLY_APART, Looks

# With fewer images that contradict the looks, the bootstrap gives no usable interval.
FEWEST_CASES = 5
NO_OVERLAP = "hardly any images of different classes were taken alike"
# Looks that shade into each other hold some of the disease, and miss some of the source. From the
# first separation to the second, the allowances for that fall from their first value to the second.
SEPARATIONS = DISTINCT, WHOLLY_APART
# The allowance of an adjusted metric, as a share of the adjustment.
ADJUSTMENT_ERRORS = 0.8, 0.15
# How much of a difference in decisions may be the disease.
DIFFERENCE_ERRORS = 0.08, 0.0


@dataclass(frozen=True, eq=False)
class Strata:
    """Compares the positives and negatives within strata, to which an image may belong in part.

    A stratum counts by its positives x negatives / size, so one that lacks a class counts little.
    """

    bootstrap: Bootstrap
    # The images' positions in the bootstrap.
    rows: Integers
    positive: Mask
    # Images x strata.
    shares: Floats

    @cached_property
    def weights(self) -> Floats:
        """Each image's overlap weight: the share of its stratum that is of the other side."""
        return self._parts.sum(axis=1)

    @property
    def pairs(self) -> float:
        """How many pairs of a positive and a negative the strata are worth."""
        return float(self.weights[self.positive].sum())

    def auc(self, ranks: Floats) -> Replicates:
        """The resamples are linearised, by each image's placement (DeLong et al., 1988)."""
        placements = np.zeros(len(ranks))
        for side, sign in ((self.positive, 1), (~self.positive, -1)):
            order = np.flatnonzero(~side)[np.argsort(sign * ranks[~side])]
            passed = np.pad(self.shares[order].cumsum(axis=0), ((1, 0), (0, 0)))
            ends = (
                np.searchsorted(sign * ranks[order], sign * ranks[side], end)
                for end in ("left", "right")
            )
            beaten = sum(passed[end] for end in ends) / 2 / passed[-1].clip(min=1e-12)
            placements[side] = (self._parts[side] * beaten).sum(axis=1)
        value = placements[self.positive].sum() / self.pairs
        return value + self._sum(placements - value * self.weights) / self.pairs

    def mean(self, values: Mask, weights: Floats) -> Replicates:
        with np.errstate(invalid="ignore"):
            return self._sum(weights * values) / self._sum(weights)

    def metrics(self, ranks: Floats, flagged: Mask) -> dict[str, Replicates]:
        return {
            "auc": self.auc(ranks),
            "sensitivity": self.mean(flagged, self.weights * self.positive),
            "specificity": self.mean(~flagged, self.weights * ~self.positive),
        }

    @cached_property
    def _parts(self) -> Floats:
        positives = self.shares[self.positive].sum(axis=0) / self.shares.sum(axis=0).clip(min=1e-12)
        return self.shares * np.abs(self.positive[:, None] - positives)

    def _sum(self, values: Floats) -> Replicates:
        return self.bootstrap.sums(np.zeros_like(self.rows), 1, self.rows, values)[:, 0]


def adjusted(
    alike: Strata, plain: Mapping[str, float], looks: Looks, ranks: Floats, flagged: Mask
) -> Iterator[Estimate]:
    """Yields each of the `plain` metrics among images that were taken alike."""
    count = len(ranks)
    if alike.pairs < FEWEST_CASES:
        yield from (Estimate(f"adjusted_{name}", count, None, NO_OVERLAP) for name in plain)
        return
    error = np.interp(looks.separation, SEPARATIONS, ADJUSTMENT_ERRORS)
    for name, replicates in alike.metrics(ranks, flagged).items():
        allowance = float(error * abs(replicates[0] - plain[name]))
        yield Estimate(f"adjusted_{name}", count, _share(replicates, alike.pairs, allowance))


def look_difference(pooled: Strata, looks: Looks, flagged: Mask) -> Estimate:
    """Estimates how much more often the model flags the positives' look, within each side."""
    gaps, sizes = [], []
    for side in (pooled.positive, ~pooled.positive):
        cells = side * np.array([looks.chances, 1 - looks.chances])
        if (size := int(cells.sum(axis=1).min())) >= FEWEST_CASES:
            gaps.append(np.subtract(*(pooled.mean(flagged, cell) for cell in cells)))
            sizes.append(size)
    if not gaps:
        return Estimate("look_difference", len(flagged), None, NO_OVERLAP)
    mean = np.average(gaps, 0, np.minimum(sizes, FULL_WEIGHT))
    allowance = float(np.interp(looks.separation, SEPARATIONS, DIFFERENCE_ERRORS)), 0
    return Estimate("look_difference", len(flagged), Change(mean, sizes, allowance))


def rates_by_look(pooled: Strata, looks: Looks, flagged: Mask) -> Iterator[Estimate]:
    """Yields the rates with the positives' look, and with the other."""
    has_look, is_right = looks.chances > 0.5, flagged == pooled.positive
    sides = {"sensitivity": pooled.positive, "specificity": ~pooled.positive}
    members_of = {"a": has_look, "b": ~has_look}
    for (look, members), (rate, side) in product(members_of.items(), sides.items()):
        size, share = int((cell := side & members).sum()), None
        if size >= FEWEST_CASES:
            share = Proportion(pooled.mean(is_right, cell), size, size)
        yield Estimate(f"look_{look}_{rate}", size, share, None if share else NO_OVERLAP)


def border_auc(pooled: Strata, propensity: Floats) -> Estimate:
    return Estimate("border_auc", len(propensity), _share(pooled.auc(propensity), pooled.pairs))


def _share(replicates: Replicates, pairs: float, allowance: float = 0) -> Increasing:
    return Increasing(partial(max, 0.0), [Change(replicates, [round(pairs)], (allowance,) * 2)])
