"""Searches the features for factors that are discrete and that the model's score follows.

Each start marks the images at one end of one feature. A ridge regression
learns to predict those marks, its predictions become the new marks, and so on. That leads towards
a set of images which many features set apart from the rest.

Unlike scikit-learn's `Ridge`, one matrix predicts each image from the other groups, for hundreds of
targets in each round.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtri

from shortcut_audit.core.metrics import Floats, Integers, Mask
from shortcut_audit.models.features import Table

# A start marks each of these shares of the images, from a rare cue to a common one.
SHARES = 0.025, 0.08, 0.15, 0.25, 0.4
# Fewer marks would fit only noise.
FEWEST_MARKS = 8
# The search starts from this many features of each family: those that follow the score most.
STARTS = 30
# The marks have mostly settled after this many rounds.
ROUNDS = 6
# The penalty for each image keeps a regression on hundreds of features from fitting noise.
RIDGE_PENALTY = 0.1
# After these rounds, the number of marks follows the data.
FIXED_ROUNDS = 4
# From this correlation on, two sets of marks are one factor.
SAME = 0.5
# From this one on, they are alike enough to be averaged.
AVERAGED = 0.65
# A version of a factor gives way to one whose discreteness is higher by this much.
PURER = 0.7
# Label and score are assumed to correlate at least this much, or a poor model excuses any factor.
LEAST_CORRELATION = 0.3


@dataclass(frozen=True)
class Factor:
    """A direction in the standardised features. The factor is present from `cut` on."""

    weights: Table
    cut: float
    # The column of the model's scores that follows it most, and whether the factor raises it.
    column: int
    raises: bool
    # Its strength in each searched image, as the other groups' marks predict it.
    left_out: Table
    # Whether it was chosen by the searched images' labels, which then cannot test it.
    saw_labels: bool

    def reversed(self) -> "Factor":
        """Returns the same division of the images, with the factor on the other side."""
        flipped = -self.weights, -self.cut, self.column, not self.raises, -self.left_out
        return Factor(*flipped, self.saw_labels)


class _Fits(NamedTuple):
    """Each column is where one start has ended."""

    weights: Table
    left_out: Table
    marks: Table


class FactorSearch:
    """Self-trains from many starts. `scores` has the model's normal scores for each outcome."""

    def __init__(
        self,
        features: Table,
        families: Sequence[Integers],
        scores: Floats,
        groups: Integers,
        components: int = 0,
    ) -> None:
        """It also starts from this many principal `components`."""
        self._centre, self._scores = features.mean(axis=0), _unit(scores).astype(np.float32)
        centred = features - self._centre
        parts = [_fit(centred, own, self._scores, groups, components) for own in families]
        self._fits = _Fits(*map(np.hstack, zip(*parts, strict=True)))
        self._family = np.repeat(range(len(parts)), [part.marks.shape[1] for part in parts])
        self._marks = _unit(self._fits.marks)
        # Fits x outcomes, and fits x 1.
        self._effects = self._marks.T @ self._scores
        self._discreteness = discreteness(self._fits.left_out, self._fits.marks)[:, None]

    def strongest(self) -> Iterator[Factor]:
        """Yields distinct factors, in order of their effect on the score. It sees no label."""
        return self._factors(np.abs(self._effects) * self._discreteness, False)

    def least_explained(self, sides: Integers) -> Iterator[Factor]:
        """Yields the factors that go with the label much less than their effect suggests.

        A cue that comes in degrees mixes with the disease in the strongest factors, and not in
        these. `sides` is 1 for an outcome's class, 0 for the others, and -1 without a label.
        """
        known = sides >= 0
        shares = (sides == 1).sum(axis=0) / known.sum(axis=0).clip(min=1)
        labels, size = _unit(known * (sides - shares)), np.abs(self._effects)
        expected = size * (labels * self._scores).sum(axis=0).clip(min=LEAST_CORRELATION)
        shortfall = expected - np.sign(self._effects) * (self._marks.T @ labels)
        for objective in (shortfall, shortfall * size):
            yield from islice(self._factors(objective * self._discreteness, True), 1)

    def _factors(self, objectives: Floats, saw_labels: bool) -> Iterator[Factor]:
        """Each factor is the mean of every family's best version of it."""
        fits, family, objective = self._fits, self._family, objectives.max(axis=1).clip(min=0)
        free, spreads = objective > 0, fits.left_out.std(axis=0).clip(min=1e-9)
        while free.any():
            best = np.where(free, objective, 0).argmax()
            free &= np.abs(likeness := self._marks.T @ self._marks[:, best]) < SAME
            # A cue joined with the disease has the discreteness of one and the effect of the other.
            purer = (np.abs(likeness) > SAME) * self._discreteness[:, 0]
            if purer.max() > self._discreteness[best, 0] + PURER:
                best = purer.argmax()
                free &= np.abs(likeness := self._marks.T @ self._marks[:, best]) < SAME
            as_pure = self._discreteness[:, 0] > self._discreteness[best, 0] - PURER
            ballots, votes = (objective + 1e-6) * (likeness > AVERAGED) * as_pure, 0 * objective
            for number in np.unique(family):
                alike = ballots * (family == number)
                votes[alike.argmax()] += alike.max() / spreads[alike.argmax()]
            votes /= (fits.left_out @ votes).std() + 1e-12
            weights, column = fits.weights @ votes, int(objectives[best].argmax())
            left_out = fits.left_out @ votes + self._centre @ weights
            cut, raises = _cut(left_out, fits.marks[:, best] > 0), self._effects[best, column] > 0
            yield Factor(weights, cut, column, bool(raises), left_out, saw_labels)


def _fit(
    features: Table, columns: Integers, targets: Table, groups: Integers, components: int
) -> _Fits:
    """The ridge regression is written out, since one matrix serves hundreds in every round."""
    own, count = features[:, columns], len(features)
    penalty = RIDGE_PENALTY * count * np.eye(len(columns), dtype=np.float32)
    solver = np.linalg.solve(own.T @ own + penalty, own.T)
    # An image is predicted from other groups alone, or each patient would become a factor.
    smoother = np.where(groups[:, None] == groups, 0, own @ solver)
    relevance = np.abs(_unit(own).T @ targets)
    followed = targets[:, [relevance.max(axis=0).argmax()]]
    starts = np.c_[own[:, np.argsort(-relevance.max(axis=1))[:STARTS]], followed]
    if components:
        starts = np.c_[starts, own @ np.linalg.eigh(own.T @ own)[1][:, -components:]]
    sizes = np.unique([max(int(share * count), FEWEST_MARKS) for share in SHARES])
    left_out = np.tile(np.c_[starts, -starts], len(sizes))
    sizes = np.repeat(sizes, 2 * starts.shape[1])
    marks = _highest(left_out, sizes)
    for number in range(ROUNDS):
        centred = marks - marks.mean(axis=0)
        left_out = smoother @ centred
        if number >= FIXED_ROUNDS:
            sizes = _beyond_the_middle(left_out, marks).clip(FEWEST_MARKS, count - FEWEST_MARKS)
        marks = _highest(left_out, sizes)
    weights = np.zeros((features.shape[1], len(sizes)), np.float32)
    weights[columns] = solver @ centred
    return _Fits(weights, left_out, marks)


def _beyond_the_middle(values: Table, marks: Table) -> Integers:
    """Counts the values in each column that lie nearer to the marked mean than to the other."""
    means = [(values * m).sum(axis=0) / m.sum(axis=0).clip(min=1) for m in (marks, 1 - marks)]
    return (2 * values > means[0] + means[1]).sum(axis=0)


def _highest(values: Table, sizes: Integers) -> Table:
    """Marks as many of the highest values in each column as `sizes` says."""
    ordered = np.sort(np.ascontiguousarray(values.T), axis=1)
    return (values > ordered[np.arange(len(sizes)), -sizes - 1]).astype(np.float32)


def discreteness(strengths: Table, marks: Table) -> Floats:
    """Measures how much more of each column's variance the marks explain than in a Gaussian."""
    shares = marks.mean(axis=0).clip(1e-3, 1 - 1e-3)
    explained = (_unit(strengths) * _unit(marks)).sum(axis=0) ** 2
    by_chance = np.exp(-(ndtri(shares) ** 2)) / (2 * np.pi * shares * (1 - shares))
    return np.log((1 - by_chance) / (1 - explained).clip(min=1e-3)).clip(min=1e-3)


def _cut(strengths: Table, marked: Mask) -> float:
    """Finds the cut by two-means in one dimension, starting from the marks."""
    for _ in range(ROUNDS):
        cut = (np.median(strengths[marked]) + np.median(strengths[~marked])) / 2
        if not FEWEST_MARKS / 2 < (strengths >= cut).sum() < len(strengths) - FEWEST_MARKS / 2:
            break
        marked = strengths >= cut
    return float(cut)


def _unit(columns: NDArray[np.floating]) -> Table:
    """Centres and normalises the columns, so that their products are correlations."""
    centred = columns - columns.mean(axis=0)
    return centred / np.linalg.norm(centred, axis=0).clip(min=1e-9)
