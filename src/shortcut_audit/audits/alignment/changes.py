"""Detects what has changed at the new site: how common the class is, or how its images score."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np
from scipy.special import expit, logit

from shortcut_audit.audits.alignment.problem import USUAL_ODDS, SurvivalFunctions, logits
from shortcut_audit.core.bootstrap import Replicates
from shortcut_audit.core.estimates import Z_95

State = Literal["changed", "unchanged", "unknown"]
# The chance that any change is reported where there is none.
FALSE_ALARMS = 0.05
# A smaller distance between two distributions does not matter, however many images show it.
LEAST_DISTANCE = 0.03
# Nor does a smaller change in the log odds of the prevalence.
LEAST_ODDS_CHANGE = 0.2
# The search for a prevalence stays inside these ends, where the log odds are finite.
ANY_PREVALENCE = 0.001, 0.999
# A prevalence that is given as one number may be wrong by this factor, with a step of the grid.
GUESS_ERROR = 2.15


def differ(first: Replicates, second: Replicates, comparisons: int) -> bool:
    """Tests whether the Kolmogorov-Smirnov distance of two survival functions is significant."""
    gaps = first - second
    noise = np.abs(gaps[1:] - gaps[0]).max(axis=1)
    # This is Bonferroni's correction, by the tail of Kolmogorov's distribution.
    factor = np.sqrt(np.log(2 * comparisons / FALSE_ALARMS) / np.log(2 / FALSE_ALARMS))
    by_chance = factor * np.quantile(noise, 1 - FALSE_ALARMS)
    return bool(np.abs(gaps[0]).max() > max(by_chance, LEAST_DISTANCE))


def prevalence_grid(least: float, most: float) -> np.ndarray:
    return np.unique(expit(np.linspace(logit(least), logit(most), 101)))


@dataclass(frozen=True)
class Changes:
    """Tests whether a new prevalence alone explains the scores (after Roschewitz et al., 2025)."""

    survival: SurvivalFunctions

    @cached_property
    def best_prevalence(self) -> float:
        """Returns the allowed prevalence that explains the target's scores best."""
        tried = prevalence_grid(*self.survival.problem.prevalence or ANY_PREVALENCE)[:, None]
        positives, negatives = (function[0] for function in self.survival.reference)
        gaps = tried * positives + (1 - tried) * negatives - self.survival.target[0]
        return float(tried[np.abs(gaps).max(axis=1).argmin(), 0])

    @cached_property
    def _is_unexplained(self) -> bool:
        return self._differ(self.survival.target, self.survival.mixture(self.best_prevalence))

    @cached_property
    def states(self) -> dict[str, State]:
        # The counterfactuals may move the scores of either class.
        forecast = zip(*self.survival.forecast, strict=True)
        is_drift = self._is_unexplained or any(self._differ(*pair) for pair in forecast)
        appearance: State = "changed" if is_drift else "unchanged"
        if stated := self.survival.problem.prevalence:
            return {"patients": self._patients(stated), "appearance": appearance}
        if appearance == "changed":
            return {"patients": "unknown", "appearance": appearance}
        reference = self.survival.mixture(self.survival.reference_prevalence)
        if not self._differ(self.survival.target, reference):
            return {"patients": "unchanged", "appearance": "unchanged"}
        # A scanner that makes all images look sick is mistaken for a prevalence near 100%.
        least, most = self._range(USUAL_ODDS)
        is_usual = least <= self.best_prevalence <= most
        if not (is_usual and self._differ(self._drift_undone, reference)):
            return {"patients": "unknown", "appearance": "unknown"}
        return {"patients": "changed", "appearance": "unchanged"}

    def _differ(self, first: Replicates, second: Replicates) -> bool:
        return differ(first, second, self.survival.problem.comparisons)

    def _range(self, odds: tuple[float, float]) -> tuple[float, float]:
        least, most = expit(logit(self.survival.reference_prevalence[0]) + np.log(odds))
        return least, most

    @property
    def possible_range(self) -> tuple[float, float]:
        """Spans the usual prevalences, and any other that the scores speak for."""
        tried, misfits = self._misfits
        least, most = self._range(self.survival.problem.usual_odds)
        inside = misfits[(least <= tried) & (tried <= most)].min(initial=1)
        likely = [] if self._is_unexplained else [self.best_prevalence]
        if inside > misfits.min() + LEAST_DISTANCE / 2:
            likely.append(tried[misfits.argmin()])
        ends = [least, most, *expit(logit(likely)[:, None] + [-0.5, 0.5]).flat]
        return min(ends), max(ends)

    def around(self, guess: float) -> tuple[float, float]:
        """Spans half to twice a guessed prevalence, as far as the scores allow for that."""
        tried, misfits = self._misfits
        is_near = (guess / GUESS_ERROR <= tried) & (tried <= guess * GUESS_ERROR)
        likely = tried[is_near & (misfits <= np.interp(guess, tried, misfits) + LEAST_DISTANCE / 2)]
        return likely.min(initial=guess), likely.max(initial=guess)

    @cached_property
    def _misfits(self) -> tuple[np.ndarray, np.ndarray]:
        """Returns prevalences, and the distance that each leaves if all logits may drift too."""
        problem, tried = self.survival.problem, prevalence_grid(*ANY_PREVALENCE)
        reference, target = logits(problem.reference_scores), np.sort(logits(problem.target_scores))
        high, low = reference[problem.positive].mean(), reference[~problem.positive].mean()
        drifts = target.mean() - tried * high - (1 - tried) * low
        edges = logits(self.survival.edges[1:-1]) + drifts[:, None]
        below = np.searchsorted(target, edges) / len(target)
        positives, negatives = (function[0, 1:-1] for function in self.survival.reference)
        mixtures = np.outer(tried, positives) + np.outer(1 - tried, negatives)
        # Where scores pile up at 0 or 1, the least drift fits far worse than none.
        gaps = 1 - below - mixtures, self.survival.target[0, 1:-1] - mixtures
        return tried, np.abs(gaps).max(axis=2).min(axis=0)

    def _patients(self, stated: tuple[float, float]) -> State:
        odds = logits(self.survival.reference_prevalence)
        margin = max(Z_95 * odds[1:].std(), LEAST_ODDS_CHANGE)
        least, most = logit(stated) - odds[0]
        if least > margin or most < -margin:
            return "changed"
        return "unchanged" if -margin <= least and most <= margin else "unknown"

    @property
    def _drift_undone(self) -> Replicates:
        """Returns the target's function, with logits of the reference's mean and spread."""
        problem = self.survival.problem
        reference, target = logits(problem.reference_scores), logits(problem.target_scores)
        scale = reference.std() / (target.std() or 1)
        return self.survival.of_target(expit(reference.mean() + scale * (target - target.mean())))
