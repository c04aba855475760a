"""What has changed at the new site: how common the class is, or how its images score."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np
from scipy.special import expit, logit

from shortcut_audit.audits.new_site.tails import Tails, logits
from shortcut_audit.core.bootstrap import Replicates
from shortcut_audit.core.estimates import Z_95

State = Literal["changed", "unchanged", "unknown"]
# A smaller distance between two tails does not matter, however many images show it.
LEAST_DISTANCE = 0.03
# Nor does a smaller change in the log odds of the prevalence.
LEAST_ODDS_CHANGE = 0.2
ANY_PREVALENCE = 0.001, 0.999
# An unknown prevalence usually has odds within these multiples of the home's.
USUAL_ODDS = 0.1, 4


@dataclass(frozen=True)
class Distance:
    """The largest gap between two tails (Kolmogorov and Smirnov), and what chance would give."""

    value: float
    by_chance: float

    @classmethod
    def between(cls, first: Replicates, second: Replicates) -> "Distance":
        gaps = first - second
        noise = np.abs(gaps[1:] - gaps[0]).max(axis=1)
        return cls(float(np.abs(gaps[0]).max()), float(np.quantile(noise, 0.95)))

    @property
    def is_clear(self) -> bool:
        return self.value > max(self.by_chance, LEAST_DISTANCE)


def prevalence_grid(least: float, most: float) -> np.ndarray:
    return np.unique(expit(np.linspace(logit(least), logit(most), 101)))


@dataclass(frozen=True)
class Changes:
    """Tests whether a new prevalence alone explains the scores (after Roschewitz et al., 2025)."""

    tails: Tails

    @cached_property
    def best_prevalence(self) -> float:
        """Of those that the user allows, the prevalence that explains the target's scores best."""
        tails, (positives, negatives) = self.tails, (tail[0] for tail in self.tails.home)
        tried = prevalence_grid(*tails.question.prevalence or ANY_PREVALENCE)[:, None]
        gaps = tried * positives + (1 - tried) * negatives - tails.target[0]
        return float(tried[np.abs(gaps).max(axis=1).argmin(), 0])

    @cached_property
    def unexplained(self) -> Distance:
        return Distance.between(self.tails.target, self.tails.mixture(self.best_prevalence))

    @cached_property
    def states(self) -> dict[str, State]:
        is_drift = self.unexplained.is_clear or self._is_drift_forecast
        appearance: State = "changed" if is_drift else "unchanged"
        if stated := self.tails.question.prevalence:
            return {"patients": self._patients(stated), "appearance": appearance}
        if appearance == "changed":
            return {"patients": "unknown", "appearance": appearance}
        home = self.tails.mixture(self.tails.home_prevalence)
        if not Distance.between(self.tails.target, home).is_clear:
            return {"patients": "unchanged", "appearance": "unchanged"}
        # A scanner that makes all images look sick is mistaken for a prevalence near 100%.
        is_usual = self.usual_range[0] <= self.best_prevalence <= self.usual_range[1]
        if not (is_usual and Distance.between(self._drift_undone, home).is_clear):
            return {"patients": "unknown", "appearance": "unknown"}
        return {"patients": "changed", "appearance": "unchanged"}

    @property
    def _is_drift_forecast(self) -> bool:
        """Whether the counterfactuals move the scores of either class."""
        pairs = zip(*self.tails.forecast, strict=True)
        return any(Distance.between(*pair).is_clear for pair in pairs)

    @property
    def usual_range(self) -> tuple[float, float]:
        least, most = expit(logit(self.tails.home_prevalence[0]) + np.log(USUAL_ODDS))
        return least, most

    @property
    def possible_range(self) -> tuple[float, float]:
        """The usual prevalences, and any other that the scores speak for."""
        (tried, misfits), (least, most) = self._misfits, self.usual_range
        inside = misfits[(least <= tried) & (tried <= most)].min(initial=1)
        likely = [] if self.unexplained.is_clear else [self.best_prevalence]
        likely += [tried[misfits.argmin()]] * int(inside > misfits.min() + LEAST_DISTANCE / 2)
        ends = [least, most, *expit(logit(likely)[:, None] + [-0.5, 0.5]).flat]
        return min(ends), max(ends)

    @property
    def _misfits(self) -> tuple[np.ndarray, np.ndarray]:
        """Prevalences, and the distance that each leaves if all logits may have drifted too."""
        tails, tried = self.tails, prevalence_grid(*ANY_PREVALENCE)
        home, target = logits(tails.home_scores), np.sort(logits(tails.target_scores))
        positive, (positives, negatives) = tails.question.positive, (t[0, 1:-1] for t in tails.home)
        drifts = (
            target.mean() - tried * home[positive].mean() - (1 - tried) * home[~positive].mean()
        )
        below = np.searchsorted(target, logits(tails.edges[1:-1]) + drifts[:, None]) / len(target)
        mixtures = np.outer(tried, positives) + np.outer(1 - tried, negatives)
        return tried, np.abs(1 - below - mixtures).max(axis=1)

    def _patients(self, stated: tuple[float, float]) -> State:
        odds = logits(self.tails.home_prevalence)
        reach = max(Z_95 * odds[1:].std(), LEAST_ODDS_CHANGE)
        least, most = logit(stated) - odds[0]
        if least > reach or most < -reach:
            return "changed"
        return "unchanged" if -reach <= least and most <= reach else "unknown"

    @property
    def _drift_undone(self) -> Replicates:
        """The target's tail, after its logits are given the mean and the spread of the home's."""
        home, target = logits(self.tails.home_scores), logits(self.tails.target_scores)
        scale = home.std() / (target.std() or 1)
        return self.tails.of_target(expit(home.mean() + scale * (target - target.mean())))
