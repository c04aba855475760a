"""Divides the flagged images into true and false alarms, by the ROC curve at home.

    flagged = prevalence x sensitivity + (1 - prevalence) x (1 - specificity)

Given the prevalence, one point of a ROC curve meets this equation. That is prediction alignment
(Roschewitz et al., Nature Communications 2023), read backwards. We also let the curve change.
A curve's separation is the distance d' between the classes, with AUC = Phi(d' / sqrt(2)).
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr, ndtri

from shortcut_audit.audits.new_site.tails import Tails, area, read_off
from shortcut_audit.core.bootstrap import Replicates

# Keeps a probit finite.
NEAR_ZERO = 1e-4


class Rates(NamedTuple):
    sensitivity: Replicates
    specificity: Replicates
    ppv: Replicates
    npv: Replicates

    @classmethod
    def of(
        cls, sensitivity: Replicates, flagged: Replicates, prevalence: Replicates | float
    ) -> "Rates":
        """The other rates follow from the sensitivity."""
        least, most = np.maximum(flagged + prevalence - 1, 0), np.minimum(flagged, prevalence)
        hits = np.clip(prevalence * np.nan_to_num(sensitivity), least, most)
        rejections = 1 - flagged - prevalence + hits
        with np.errstate(invalid="ignore", divide="ignore"):
            rates = (
                hits / prevalence,
                rejections / (1 - prevalence),
                hits / flagged,
                rejections / (1 - flagged),
            )
        return cls(*(np.where(np.isfinite(rate), rate, np.nan).clip(0, 1) for rate in rates))


def probit(shares: Replicates) -> Replicates:
    return ndtri(np.clip(shares, NEAR_ZERO, 1 - NEAR_ZERO))


def separation(positives: Replicates, negatives: Replicates) -> Replicates:
    return np.sqrt(2) * probit(area(positives, negatives))


@dataclass(frozen=True)
class Curve:
    """Replicates x points."""

    tpr: Replicates
    fpr: Replicates

    @classmethod
    def of(cls, tails: Tails, change: Replicates | float = 0) -> "Curve":
        """The curve at home, with this change in its separation."""
        positive, moved = tails.question.positive, []
        halves = np.reshape(change, (-1, 1)) / 2
        sizes = positive.sum(), (~positive).sum()
        for tail, size, side in zip(tails.home, sizes, (1, -1), strict=True):
            # Half an image at either end lets a rate of 0 or 1 move too.
            shares = ndtr(ndtri((size * tail + 0.5) / (size + 1)) + side * halves)
            moved.append(np.pad(shares, [(0, 0), (1, 1)], constant_values=[(0, 0), (0, 1)]))
        return cls(*moved)

    def flagging(self, prevalence: float) -> Replicates:
        return prevalence * self.tpr + (1 - prevalence) * self.fpr

    def rates(self, flagged: Replicates, prevalence: float) -> Rates:
        sensitivity = read_off(flagged, self.flagging(prevalence), self.tpr)
        return Rates.of(sensitivity, flagged, prevalence)

    @property
    def central(self) -> "Curve":
        """The curve without its resamples."""
        return Curve(self.tpr[:1], self.fpr[:1])
