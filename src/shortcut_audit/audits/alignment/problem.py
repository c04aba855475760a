"""One class of one task under a domain shift, and the distributions of its scores."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np
import pandas as pd
from scipy.special import logit

from shortcut_audit.core.bootstrap import DRAWS, Bootstrap, Replicates
from shortcut_audit.core.metrics import Floats, Integers, Mask
from shortcut_audit.core.seeds import seed_for
from shortcut_audit.core.summaries import Row
from shortcut_audit.core.tasks import THRESHOLD_TOLERANCE, Task

RATES = ("sensitivity", "specificity")
# The survival functions are evaluated at the percentiles of each set of scores.
QUANTILES = np.linspace(0, 1, 101)
# Single precision cannot tell scores apart that are nearer to 1 than this.
SATURATED = 1e-7
# At a new site, an unknown prevalence usually has odds within these multiples of the reference's.
USUAL_ODDS = 0.1, 4
# Over time, it moves less.
SAME_SITE_ODDS = 0.5, 2


@dataclass(frozen=True, eq=False)
class Domain:
    """The scored images of the reference or of the target. A label of -1 is unknown."""

    ids: pd.Index
    groups: Integers
    labels: Integers
    probabilities: Floats


@dataclass(frozen=True)
class DomainShift:
    """A model's outputs for one task, on the reference and at the new site."""

    task: Task
    reference: Domain
    # Its labels are those that came back from the worklist.
    target: Domain
    # The reference's probabilities after a null edit, and as counterfactuals of the target.
    forecast: Sequence[Floats] = ()
    # The dataset's own labels of the target. The estimate never sees them.
    truth: Integers | None = None
    # Whether the target is a later time at the site of the reference.
    is_same_site: bool = False


@dataclass(frozen=True, kw_only=True)
class BinaryProblem(DomainShift):
    """A domain shift in which one class is set against the rest."""

    label: int
    # The least and the greatest prevalence at the new site, if the user knows them.
    prevalence: tuple[float, float] | None
    seed: int
    # How many problems are judged together, which share the chance of a false alarm.
    comparisons: int = 1
    draws: int = DRAWS

    @property
    def keys(self) -> Row:
        name = self.task.classes[self.label]
        return {"task": self.task.name, "class_name": name, "threshold": self.task.threshold}

    @property
    def threshold(self) -> float:
        declared = self.task.threshold
        return 0.5 if declared is None else declared * (1 - THRESHOLD_TOLERANCE)

    @property
    def usual_odds(self) -> tuple[float, float]:
        return SAME_SITE_ODDS if self.is_same_site else USUAL_ODDS

    @property
    def positive(self) -> Mask:
        """Marks the reference's images of the class."""
        return self.reference.labels == self.label

    @cached_property
    def reference_scores(self) -> Floats:
        return self.scores(self.reference.probabilities)

    @cached_property
    def target_scores(self) -> Floats:
        return self.scores(self.target.probabilities)

    def scores(self, probabilities: Floats) -> Floats:
        """Among several classes, the score reaches 0.5 where this one becomes the likeliest."""
        own = probabilities[:, self.label]
        if self.task.is_binary:
            return own
        return own / (own + np.delete(probabilities, self.label, axis=1).max(axis=1))


class SurvivalFunctions:
    """The share of a set of images that reaches each score, in every resample of its patients.

    Each function is an array of replicates x edges. The edges fall, so it rises from 0 to 1.
    """

    def __init__(self, problem: BinaryProblem) -> None:
        positive, scores, seed = problem.positive, problem.reference_scores, problem.seed
        self.problem = problem
        self._reference_draws, self._target_draws = (
            _bootstrap(getattr(problem, name), seed_for(seed, name), problem.draws)
            for name in ("reference", "target")
        )
        parts = scores[positive], scores[~positive], problem.target_scores
        quantiles = (np.quantile(part, QUANTILES, method="lower") for part in parts)
        self.edges = np.unique(np.r_[np.inf, problem.threshold, *quantiles, -np.inf])[::-1]
        # The position of the threshold among the edges.
        self.cut = int(np.argmax(self.edges == problem.threshold))
        # The positives' and the negatives' functions, which together are the ROC curve.
        self.reference = self._by_class(scores)
        # The same after a null edit and as counterfactuals, if there are any.
        self.forecast = [self._by_class(problem.scores(edited)) for edited in problem.forecast]
        self.target = self.of_target(problem.target_scores)
        self.flagged = self.target[:, self.cut]
        counts = self._reference_draws.sums(positive.astype(np.intp), 2, np.arange(len(positive)))
        self.reference_prevalence = counts[:, 1] / counts.sum(axis=1)

    def mixture(self, prevalence: Replicates | float) -> Replicates:
        """Returns the function that the target would have if only its prevalence were new."""
        share, (positives, negatives) = np.reshape(prevalence, (-1, 1)), self.reference
        return share * positives + (1 - share) * negatives

    def of_target(self, scores: Floats, members: np.ndarray | None = None) -> Replicates:
        everyone = np.ones(len(scores), bool)
        return self._function(self._target_draws, scores, everyone if members is None else members)

    def _by_class(self, scores: Floats) -> list[Replicates]:
        sides = self.problem.positive, ~self.problem.positive
        return [self._function(self._reference_draws, scores, side) for side in sides]

    def _function(self, bootstrap: Bootstrap, scores: Floats, members: np.ndarray) -> Replicates:
        rows = np.flatnonzero(members)
        bins = np.searchsorted(-self.edges, -scores[rows])
        counts = bootstrap.sums(bins, len(self.edges), rows).cumsum(axis=1)
        # A resample that lacks a class takes the data's own function.
        counts = np.where(counts[:, -1:] > 0, counts, counts[0])
        return counts / counts[:, -1:]


@lru_cache(2)
def _bootstrap(domain: Domain, seed: int, draws: int) -> Bootstrap:
    """One reference serves many targets in a row."""
    return Bootstrap(domain.groups, seed, draws)


def logits(scores: Floats) -> Floats:
    return logit(scores.clip(SATURATED, 1 - SATURATED))


def area(positives: Replicates, negatives: Replicates) -> Replicates:
    """Returns the area under the ROC curve that two survival functions trace."""
    return np.asarray(np.trapezoid(positives, negatives, axis=1))
