"""Says which of the new site's images to label first, and what their labels then show.

The images are divided into strata by their score, and each stratum is shuffled. The worklist takes
most from the strata that hold most of the uncertainty (Neyman, 1934). So however far down it is
labelled, the labels are a stratified random sample, and weights make up for what it favours.
"""

import math
from collections.abc import Sequence
from functools import cached_property

import numpy as np
import pandas as pd
from scipy.stats import chi2_contingency

from shortcut_audit.audits.alignment.curves import Rates
from shortcut_audit.audits.alignment.label_free import LabelFreeEstimate
from shortcut_audit.core.bootstrap import Replicates
from shortcut_audit.core.estimates import Z_95
from shortcut_audit.core.metrics import Floats, Integers, Mask
from shortcut_audit.core.seeds import seed_for

# Each side of the threshold is divided at these quantiles of its scores.
CUTS = 0.5, 0.85
# The worklist opens with this many images of each stratum, and the estimate needs them.
FEWEST_LABELS = 2
# This share of it is spread evenly over the images, in case the estimate is wrong.
EVEN_SHARE = 0.3
# Where this share of the images has a label, all of the list has been reached.
LABELLED_SHARE = 0.95
# From this many skipped images on, a test says whether they lie in the strata at random.
FEWEST_SKIPPED = 10
SKIPPED_P = 0.001


class Worklist:
    """The target's images in the order of labelling. `estimate` says where labels help most."""

    def __init__(self, estimate: LabelFreeEstimate) -> None:
        self.estimate = estimate
        self._problem = problem = estimate.problem
        self._flagged = estimate.survival.flagged
        self.strata = _strata(problem.target_scores, problem.threshold)
        self._sizes = np.bincount(self.strata)
        self._is_flagged = self._count(problem.target_scores >= problem.threshold) > 0
        self._shares = self._expected_shares()
        self._spreads = self._expected_spreads()
        spreads = np.sqrt((self._spreads**2).sum(axis=0)) + 1e-12
        even = self._sizes / self._sizes.sum()
        self._allocation = (1 - EVEN_SHARE) * spreads / spreads.sum() + EVEN_SHARE * even
        # An image's lot comes from its id, so it stays when rows are reordered or added.
        hashes = pd.util.hash_pandas_object(problem.target.ids).to_numpy()
        lots = pd.util.hash_array(hashes ^ np.uint64(seed_for(problem.seed, "worklist")))
        self._ranks = pd.Series(lots).groupby(self.strata).rank("first").to_numpy(np.intp) - 1
        turns = (self._ranks + 1 - FEWEST_LABELS) / self._allocation[self.strata]
        # The positions of the images, beginning with the first to label.
        self.order = np.lexsort((lots, turns.clip(min=0)))
        # The images that only other tasks have listed. Those chose by their own scores.
        self.of_others = np.zeros(len(lots), bool)

    def needed(self, width: float) -> int:
        """Returns how many labels give both rates an interval this wide, if the estimate holds."""
        variances = (self._spreads**2 / self._allocation).sum(axis=1)
        # Even a rate of 100% needs cases enough to show that.
        positives = self._allocation @ self._shares
        least = 2 * Z_95**2 / width / min(positives, 1 - positives)
        return math.ceil(max(variances.max() * (2 * Z_95 / width) ** 2, least))

    @property
    def fewest(self) -> int:
        return int(self._sizes.clip(max=FEWEST_LABELS).sum())

    @cached_property
    def counted(self) -> Mask:
        """Marks the labelled images that follow the worklist. Others may be a biased choice."""
        counted = self._reached & (self._problem.target.labels >= 0)
        table = np.array([self._count(counted), self._count(self._reached & ~counted)])
        table = table[:, table.any(axis=0)]
        # Images that were skipped by their score are no unreadable ones, and may be the misses.
        is_tested = table[1].sum() >= FEWEST_SKIPPED
        return counted & (not is_tested or chi2_contingency(table).pvalue > SKIPPED_P)

    @cached_property
    def _reached(self) -> Mask:
        """Marks the images down to where the labelling has ended."""
        known = self._problem.target.labels >= 0
        reached = np.full(len(known), known.mean() >= LABELLED_SHARE)
        for stratum in range(len(self._sizes)):
            rows = np.flatnonzero(self.strata == stratum)
            rows = rows[self._ranks[rows].argsort()]
            reached[rows[: _end_of((known & ~self.of_others)[rows])]] = True
        return reached

    @property
    def left_out(self) -> int:
        """How many labels do not follow the worklist, nor that of another task."""
        return int(((self._problem.target.labels >= 0) & ~self.counted & ~self.of_others).sum())

    @property
    def is_labelled(self) -> bool:
        return bool((self._count(self.counted) >= self._sizes.clip(max=FEWEST_LABELS)).all())

    def measured(self) -> tuple[Rates, Replicates]:
        """Returns the rates and the prevalence that the labels show."""
        hits = self._flagged * self._positive_share(self._is_flagged, "flagged")
        misses = (1 - self._flagged) * self._positive_share(~self._is_flagged, "others")
        return Rates.of_positives(hits, misses, self._flagged), hits + misses

    def _positive_share(self, side: np.ndarray, name: str) -> Replicates:
        """Returns the weighted share in these strata, with draws from Jeffreys' posterior."""
        target = self._problem.target
        if not side.any():
            return np.zeros(self._problem.draws + 1)
        labels = self._count(self.counted)[side]
        positives = self._count(self.counted & (target.labels == self._problem.label))[side]
        weights = self._sizes[side] / self._sizes[side].sum()
        share = weights @ (positives / labels)
        # A stratum without a positive so far would otherwise seem to have no variance.
        shrunk = (positives + 2 * self._shares[side] + 0.01) / (labels + 2.02)
        mean, variance = weights @ shrunk, weights**2 @ (shrunk * (1 - shrunk) / labels)
        patients = len(np.unique(target.groups[self.counted])) / self.counted.sum()
        size = mean * (1 - mean) / variance * patients
        random = np.random.default_rng(seed_for(self._problem.seed, name))
        shape = size * share + 0.5, size * (1 - share) + 0.5
        return np.r_[share, random.beta(*shape, self._problem.draws)]

    def _expected_spreads(self) -> Floats:
        """Returns, for both rates and each stratum, the error that one label leaves."""
        weights, shares = self._sizes / self._sizes.sum(), self._shares
        rows = []
        for members, is_right in ((shares, self._is_flagged), (1 - shares, ~self._is_flagged)):
            size = weights @ members
            rate = weights @ (members * is_right) / size
            rows.append(weights * np.abs(is_right - rate) / size * np.sqrt(shares * (1 - shares)))
        return np.array(rows)

    def _expected_shares(self) -> Floats:
        """Returns the expected share of positives in each stratum."""
        curve, prevalence = self.estimate.curve.central, self.estimate.prevalence
        above = np.r_[0, self._sizes.cumsum()] / self._sizes.sum()
        found = prevalence * np.interp(above, curve.flagging(prevalence)[0], curve.tpr[0])
        return (np.diff(found) / np.diff(above)).clip(1e-6, 1 - 1e-6)

    def _count(self, members: np.ndarray) -> Integers:
        return np.bincount(self.strata[members], minlength=len(self._sizes))


def merged(worklists: Sequence[Worklist], has_label: Mask, width: float) -> pd.DataFrame:
    """Makes one list for several tasks. Each of its beginnings holds a beginning of each task's.

    The tasks draw the same lots, so they share many images. An image's `turn` is its earliest place
    in any list, as a share of what that list needs, and its `source` is the number of that list.
    """
    turns = np.array([(own.order.argsort() + 1) / own.needed(width) for own in worklists])
    first = pd.DataFrame({"turn": turns.min(axis=0), "source": turns.argmin(axis=0)})
    first = first.sort_values(["turn", "source"])
    if len(worklists) > 1 and (end := _end_of(has_label[first.index])) < len(first):
        for worklist, own in zip(worklists, turns, strict=True):
            reached = first["turn"].iloc[end]
            worklist.of_others = (own >= reached) & (turns.min(axis=0) < reached)
    return first


def _end_of(known: Mask) -> int:
    """One blank may be an unreadable image. Two in a row are where the labelling ended."""
    blank = np.r_[~known, True, True]
    end = int(np.argmax(blank[:-1] & blank[1:]))
    return end - 1 if end > 1 and blank[end - 2] else end


def _strata(scores: Floats, threshold: float) -> Integers:
    """Returns each image's stratum, from the highest scores down. The prevalence plays no part."""
    sides = scores[scores >= threshold], scores[scores < threshold]
    cuts = np.r_[threshold, *(np.quantile(side, CUTS) for side in sides if len(side))]
    return np.unique(-np.digitize(scores, np.sort(cuts)), return_inverse=True)[1]
