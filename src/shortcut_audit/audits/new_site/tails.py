"""The share of a set of images that reaches each score, in every resample of its patients."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import logit

from shortcut_audit.audits.new_site.question import Question
from shortcut_audit.core.bootstrap import Bootstrap, Replicates
from shortcut_audit.core.metrics import Floats
from shortcut_audit.core.seeds import seed_for

QUANTILES = np.linspace(0, 1, 101)
# Single precision cannot tell scores apart that are nearer to 1 than this.
SATURATED = 1e-7


def logits(scores: Floats) -> Floats:
    return logit(scores.clip(SATURATED, 1 - SATURATED))


@dataclass(frozen=True)
class Tails:
    """Each tail is replicates x edges. The edges fall, so a tail rises from 0 to 1."""

    question: Question
    seed: int

    @cached_property
    def home_scores(self) -> Floats:
        return self.question.scores(self.question.move.reference.probabilities)

    @cached_property
    def target_scores(self) -> Floats:
        return self.question.scores(self.question.move.target.probabilities)

    @cached_property
    def edges(self) -> Floats:
        positive, home = self.question.positive, self.home_scores
        parts = home[positive], home[~positive], self.target_scores
        quantiles = (np.quantile(part, QUANTILES, method="lower") for part in parts)
        return np.unique(np.r_[np.inf, self.question.threshold, *quantiles, -np.inf])[::-1]

    @cached_property
    def at(self) -> int:
        """The position of the threshold among the edges."""
        return int(np.argmax(self.edges == self.question.threshold))

    @cached_property
    def home(self) -> tuple[Replicates, Replicates]:
        """The positives' and the negatives' tails, which together are the ROC curve."""
        return self.by_class(self.home_scores)

    @cached_property
    def forecast(self) -> list[tuple[Replicates, Replicates]]:
        """The same after a null edit and as counterfactuals, if there are any."""
        return [self.by_class(self.question.scores(p)) for p in self.question.move.forecast]

    @cached_property
    def target(self) -> Replicates:
        return self.of_target(self.target_scores)

    @cached_property
    def home_prevalence(self) -> Replicates:
        positive = self.question.positive
        counts = self._home.sums(positive.astype(np.intp), 2, np.arange(len(positive)))
        return counts[:, 1] / counts.sum(axis=1)

    @property
    def flagged(self) -> Replicates:
        return self.target[:, self.at]

    def mixture(self, prevalence: Replicates | float) -> Replicates:
        """The tail that the target would have if only its prevalence were new."""
        share, (positives, negatives) = np.reshape(prevalence, (-1, 1)), self.home
        return share * positives + (1 - share) * negatives

    def by_class(self, scores: Floats) -> tuple[Replicates, Replicates]:
        """The tails for other scores of the reference's images."""
        positive = self.question.positive
        return self._tail(self._home, scores, positive), self._tail(self._home, scores, ~positive)

    def of_target(self, scores: Floats, members: np.ndarray | None = None) -> Replicates:
        everyone = np.ones(len(scores), bool)
        return self._tail(self._target, scores, everyone if members is None else members)

    def _tail(self, bootstrap: Bootstrap, scores: Floats, members: np.ndarray) -> Replicates:
        rows = np.flatnonzero(members)
        cells = np.searchsorted(-self.edges, -scores[rows])
        counts = bootstrap.sums(cells, len(self.edges), rows).cumsum(axis=1)
        # A resample that lacks a class takes the data's own tail.
        counts = np.where(counts[:, -1:] > 0, counts, counts[0])
        return counts / counts[:, -1:]

    @cached_property
    def _home(self) -> Bootstrap:
        return Bootstrap(self.question.move.reference.groups, seed_for(self.seed, "reference"))

    @cached_property
    def _target(self) -> Bootstrap:
        return Bootstrap(self.question.move.target.groups, seed_for(self.seed, "target"))


def read_off(x: Replicates, along: Replicates, values: Replicates) -> Replicates:
    """Interpolates each replicate's `values` where its rising `along` reaches its `x`."""
    return np.array(list(map(np.interp, x, along, values)))


def area(positives: Replicates, negatives: Replicates) -> Replicates:
    """The AUC of two tails."""
    return np.asarray(np.trapezoid(positives, negatives, axis=1))
