"""Which of the new site's images to label first, and what their labels then show.

The images are divided into strata by their score, and each stratum is shuffled. The worklist takes
most from the strata that hold most of the uncertainty (Neyman, 1934). So however far down it is
labelled, the labels are a stratified random sample, and weights make up for what it favours.
"""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from shortcut_audit.audits.new_site.alignment import Rates
from shortcut_audit.audits.new_site.expectation import Expected
from shortcut_audit.core.bootstrap import Replicates
from shortcut_audit.core.estimates import Z_95
from shortcut_audit.core.metrics import Floats, Integers
from shortcut_audit.core.seeds import seed_for

# Each side of the threshold is divided at these quantiles of its scores.
CUTS = 0.5, 0.85
# The worklist opens with this many images of each stratum, and the estimate needs them.
FEWEST_LABELS = 2
# This share of it is spread evenly over the images, in case the expectation is wrong.
EVEN_SHARE = 0.3


@dataclass(frozen=True)
class Worklist:
    expected: Expected

    @cached_property
    def strata(self) -> Integers:
        """Each image's stratum, from the highest scores down. The prevalence plays no part."""
        scores, threshold = self._scores, self.expected.tails.question.threshold
        sides = scores[scores >= threshold], scores[scores < threshold]
        cuts = [np.quantile(side, CUTS) for side in sides if len(side)]
        return np.unique(-np.digitize(scores, np.sort(np.r_[threshold, *cuts])), False, True)[1]

    @cached_property
    def order(self) -> Integers:
        """The positions of the images, with the first to label first."""
        turns = (self._ranks + 1 - FEWEST_LABELS) / self._allocation[self.strata]
        return np.lexsort((self._lots, turns.clip(min=0)))

    def needed(self, width: float) -> int:
        """How many labels give both rates an interval this wide, if the expectation holds."""
        variances = (self._spreads**2 / self._allocation).sum(axis=1)
        # Even a rate of 100% needs cases enough to show that.
        positives = self._allocation @ self._shares
        least = 2 * Z_95**2 / width / min(positives, 1 - positives)
        return math.ceil(max(variances.max() * (2 * Z_95 / width) ** 2, least))

    @property
    def fewest(self) -> int:
        return int(self._sizes.clip(max=FEWEST_LABELS).sum())

    @cached_property
    def counted(self) -> np.ndarray:
        """The labelled images that follow the worklist. Others may be labelled for a reason."""
        known = self.expected.tails.question.move.target.labels >= 0
        counted = np.zeros(len(known), bool)
        for stratum in range(len(self._sizes)):
            rows = np.flatnonzero(self.strata == stratum)
            rows = rows[self._ranks[rows].argsort()]
            # One blank may be an unreadable image. Two in a row are where the labelling ended.
            blank = np.r_[~known[rows], True, True]
            end = np.argmax(blank[:-1] & blank[1:])
            end -= end > 1 and blank[end - 2]
            counted[rows[:end]] = known[rows[:end]]
        return counted

    @property
    def is_labelled(self) -> bool:
        return bool((self._count(self.counted) >= self._sizes.clip(max=FEWEST_LABELS)).all())

    def measured(self) -> tuple[Rates, Replicates]:
        """The rates and the prevalence that the labels show."""
        tails = self.expected.tails
        hits = tails.flagged * self._positive_share(self._is_flagged, "flagged")
        misses = (1 - tails.flagged) * self._positive_share(~self._is_flagged, "others")
        with np.errstate(invalid="ignore"):
            return Rates.of(hits / (hits + misses), tails.flagged, hits + misses), hits + misses

    def _positive_share(self, side: np.ndarray, name: str) -> Replicates:
        """The weighted share in these strata, with draws from Jeffreys' posterior around it."""
        tails, question = self.expected.tails, self.expected.tails.question
        target = question.move.target
        if not side.any():
            return np.zeros(len(tails.flagged))
        labels = self._count(self.counted)[side]
        positives = self._count(self.counted & (target.labels == question.label))[side]
        weights = self._sizes[side] / self._sizes[side].sum()
        share = weights @ (positives / labels)
        # A stratum without a positive so far would otherwise seem to have no variance.
        shrunk = (positives + 2 * self._shares[side] + 0.01) / (labels + 2.02)
        mean, variance = weights @ shrunk, weights**2 @ (shrunk * (1 - shrunk) / labels)
        patients = len(np.unique(target.groups[self.counted])) / self.counted.sum()
        size = mean * (1 - mean) / variance * patients
        random = np.random.default_rng(seed_for(tails.seed, name))
        shape = size * share + 0.5, size * (1 - share) + 0.5
        return np.r_[share, random.beta(*shape, len(tails.flagged) - 1)]

    @cached_property
    def _allocation(self) -> Floats:
        spreads = np.sqrt((self._spreads**2).sum(axis=0)) + 1e-12
        even = self._sizes / self._sizes.sum()
        return (1 - EVEN_SHARE) * spreads / spreads.sum() + EVEN_SHARE * even

    @cached_property
    def _spreads(self) -> Floats:
        """2 x strata: the error that one label's stratum leaves in sensitivity and specificity."""
        weights, shares = self._sizes / self._sizes.sum(), self._shares
        rows = []
        for members, is_right in ((shares, self._is_flagged), (1 - shares, ~self._is_flagged)):
            size = weights @ members
            rate = weights @ (members * is_right) / size
            rows.append(weights * np.abs(is_right - rate) / size * np.sqrt(shares * (1 - shares)))
        return np.array(rows)

    @cached_property
    def _shares(self) -> Floats:
        """The expected share of positives in each stratum."""
        curve, prevalence = self.expected.curve.central, self.expected.prevalence
        above = np.r_[0, self._sizes.cumsum()] / self._sizes.sum()
        found = prevalence * np.interp(above, curve.flagging(prevalence)[0], curve.tpr[0])
        return (np.diff(found) / np.diff(above)).clip(1e-6, 1 - 1e-6)

    @cached_property
    def _ranks(self) -> Integers:
        return pd.Series(self._lots).groupby(self.strata).rank("first").to_numpy(np.intp) - 1

    @cached_property
    def _lots(self) -> np.ndarray:
        """An image's lot comes from its id, so it stays when rows are reordered or added."""
        tails = self.expected.tails
        hashes = pd.util.hash_pandas_object(tails.question.move.target.ids).to_numpy()
        return pd.util.hash_array(hashes ^ np.uint64(seed_for(tails.seed, "worklist")))

    @cached_property
    def _is_flagged(self) -> np.ndarray:
        return self._count(self._scores >= self.expected.tails.question.threshold) > 0

    @cached_property
    def _sizes(self) -> Integers:
        return np.bincount(self.strata)

    @property
    def _scores(self) -> Floats:
        return self.expected.tails.target_scores

    def _count(self, members: np.ndarray) -> Integers:
        return np.bincount(self.strata[members], minlength=len(self._sizes))
