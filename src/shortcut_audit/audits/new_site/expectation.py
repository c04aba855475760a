"""The estimate without labels, over all that is unknown: the ranking and the prevalence."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import expit, logit, ndtr

from shortcut_audit.audits.new_site.alignment import Curve, Rates, probit, separation
from shortcut_audit.audits.new_site.changes import Changes, prevalence_grid
from shortcut_audit.audits.new_site.tails import Tails, logits
from shortcut_audit.core.bootstrap import Replicates

# Changes in the separation d'. At another site a model usually loses this much, if its scores may
# have moved by the second number. It loses more as its scores draw together, up to the third.
USUAL_LOSS, FULL_DISTANCE, MOST_NARROWING = 0.2, 0.1, 0.4
# The standard deviation of the true change around the expected one, as a share of the separation.
RANKING_ERROR = 0.15
# How far the log odds of the prevalence, and the probit of the false-positive rate, usually move.
USUAL_ODDS_CHANGE, USUAL_DRIFT = 1, 0.5
# The usual error of that probit in a counterfactual forecast. Twice this is allowed for.
FORECAST_ERROR = 0.2
SHARE_TOLERANCE = 0.035


@dataclass(frozen=True)
class Expected:
    tails: Tails
    changes: Changes

    @cached_property
    def rates(self) -> list[Rates]:
        flagged = self.tails.flagged
        return [self._with_own_patients(self.curve.rates(flagged, p), p) for p in self.prevalences]

    @property
    def prevalences(self) -> list[float]:
        """The assumed prevalence, and then the least and the greatest."""
        return [self.prevalence, *self._prevalence_range]

    @cached_property
    def curve(self) -> Curve:
        return Curve.of(self.tails, self._ranking_change)

    @cached_property
    def auc(self) -> Replicates:
        return ndtr((self._separation + self._ranking_change) / np.sqrt(2))

    @cached_property
    def prevalence(self) -> float:
        if stated := self.tails.question.prevalence:
            return float(expit(logit(stated).mean()))
        if self.changes.states["patients"] == "changed" and not self.tails.forecast:
            return self.changes.best_prevalence
        tried, surprises = self._surprises
        costs = ((logit(tried) - logit(self._at_home)) / USUAL_ODDS_CHANGE) ** 2 + surprises**2
        return float(tried[costs.argmin()])

    @cached_property
    def _prevalence_range(self) -> tuple[float, float]:
        if stated := self.tails.question.prevalence:
            return stated
        tried, surprises = self._surprises
        # A forecast says how far the scores have drifted, which rules out some prevalences.
        kept = np.r_[
            tried[np.abs(surprises) <= 2] if self.tails.forecast else tried, self.prevalence
        ]
        return float(kept.min()), float(kept.max())

    def restoring_threshold(self, prevalence: Replicates) -> Replicates:
        """The threshold that flags as many images as the home's rates would at this prevalence."""
        shares = self.tails.mixture(prevalence)[:, self.tails.at]
        shares = shares + self.tails.flagged[0] - self.tails.flagged
        scores = self.tails.target_scores
        thresholds = np.quantile(scores, (1 - shares).clip(0, 1))
        # Where many scores are tied, no threshold flags that share.
        is_reached = abs((scores >= thresholds[0]).mean() - shares[0]) <= SHARE_TOLERANCE
        return thresholds if is_reached else thresholds * np.nan

    @cached_property
    def _surprises(self) -> tuple[np.ndarray, np.ndarray]:
        """Prevalences, and the drift that each implies, in standard errors from the expected."""
        tails, curve = self.tails, Curve.of(self.tails).central
        tried = prevalence_grid(*self.changes.possible_range)
        rejected = np.array([curve.rates(tails.flagged[:1], p).specificity[0] for p in tried])
        drifts = probit(1 - rejected) - probit(curve.fpr[0, tails.at + 1])
        if not self.tails.forecast:
            return tried, drifts / USUAL_DRIFT
        half = 0.5 / (~tails.question.positive).sum()
        before, after = (
            np.clip(fpr[0, tails.at], half, 1 - half) for _, fpr in self.tails.forecast
        )
        return tried, (drifts - probit(after) + probit(before)) / FORECAST_ERROR

    @cached_property
    def _ranking_change(self) -> Replicates:
        unexplained = self.changes.unexplained
        moved = min(1, (unexplained.value + unexplained.by_chance) / FULL_DISTANCE)
        change = np.full(len(self._separation), -moved * (USUAL_LOSS + self._narrowing))
        if self.tails.forecast:
            # An edit lacks the new site's patients, so it never makes the estimate more hopeful.
            before, after = (separation(*tails) for tails in self.tails.forecast)
            change = after - before if after[0] - before[0] < change[0] else change
        # No model is expected to rank worse than chance, unless it does so at home.
        change -= min(0, change[0] + max(self._separation[0], 0))
        # The more loss is expected, the further the truth may lie above it.
        errors = RANKING_ERROR * max(self._separation[0], 1) - (self._noise[0] > 0) * change[0] / 3
        return change + errors * self._noise[0]

    @property
    def _narrowing(self) -> float:
        """By how much the logits spread less than the home's would, on a log scale."""
        positive, home = self.tails.question.positive, logits(self.tails.home_scores)
        stated = self.tails.question.prevalence
        share = np.mean(stated) if stated else self.changes.best_prevalence
        weights = np.where(positive, share / positive.mean(), (1 - share) / (1 - positive.mean()))
        spreads = np.cov(home, aweights=weights), logits(self.tails.target_scores).var()
        narrowing = np.log((spreads[0] + 1e-12) / (spreads[1] + 1e-12)) / 2
        return float(np.clip(narrowing, 0, MOST_NARROWING))

    def _with_own_patients(self, rates: Rates, prevalence: float) -> Rates:
        """Which of its few positives a site flags is also a matter of chance."""
        hit, flagged = rates.sensitivity, self.tails.flagged
        alarm = 1 - rates.specificity
        cells = np.array([prevalence * hit * (1 - hit), (1 - prevalence) * alarm * (1 - alarm)])
        # This is the variance of the hits, given the number of flagged images.
        variance = cells.prod(axis=0) / (cells.sum(axis=0) + 1e-12) / len(self.tails.target_scores)
        return Rates.of(hit + np.sqrt(variance) / prevalence * self._noise[1], flagged, prevalence)

    @cached_property
    def _separation(self) -> Replicates:
        return separation(*self.tails.home)

    @property
    def _at_home(self) -> float:
        return float(self.tails.home_prevalence[0])

    @cached_property
    def _noise(self) -> Replicates:
        noise = np.random.default_rng(self.tails.seed).normal(size=(2, len(self.tails.flagged)))
        return noise * (np.arange(noise.shape[1]) > 0)
