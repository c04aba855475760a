"""Chooses the pairs of attributes to review, since their number grows with the square."""

from collections.abc import Iterator, Sequence

import numpy as np

from shortcut_audit.audits.subgroups.evaluation import EvaluationSet
from shortcut_audit.audits.subgroups.performance import Performance
from shortcut_audit.core.limits import Limits
from shortcut_audit.core.metrics import Floats, Mask, placements

# All pairs of ten attributes are reviewed.
FEWEST_PAIRS = 45
# Beyond that, a review takes this many for each attribute.
PAIRS_PER_ATTRIBUTE = 2

# A value for each image, and its gaps: the weights of its means in both classes, with a limit.
Screen = tuple[Mask, Floats, Sequence[tuple[float, float, float]]]


def reviewed_pairs(performance: Performance, limits: Limits) -> list[tuple[str, str]]:
    """Of many pairs, returns those that come nearest to failing, by a test without resampling."""
    cases = performance.cases
    most = max(FEWEST_PAIRS, PAIRS_PER_ATTRIBUTE * len(cases.varying))
    if len(cases.pairs) <= most:
        return cases.pairs
    screens = list(_screens(performance, limits))
    return sorted(cases.pairs, key=lambda pair: -max(_excesses(cases, pair, screens)))[:most]


def _screens(performance: Performance, limits: Limits) -> Iterator[Screen]:
    cases = performance.cases
    rates = [(1, 0, limits.subgroup), (0, 1, limits.subgroup)]
    differences = [(-0.5, 0.5, limits.reliance), (0.5, -0.5, limits.reliance)]
    for label, ranks in performance.ranks.items():
        positive = cases.labels == label
        for y_pred in performance.decisions:
            yield positive, 1.0 * ((y_pred == label) == positive), [*rates, *differences]
        yield positive, placements(np.zeros_like(ranks), positive, ranks), [(1, 1, limits.auc_gap)]


def _excesses(
    cases: EvaluationSet, pair: tuple[str, str], screens: Sequence[Screen]
) -> Iterator[float]:
    """Yields how many standard errors the worst cell lies beyond each limit."""
    partition = cases.by_pair(*pair)
    size, named = 2 * len(partition), len(partition.keys)
    for positive, values, gaps in screens:
        cells, table = 2 * partition.codes + positive, np.array(gaps)
        counts, sums, squares = (
            np.bincount(cells, own * cases.image_weights, size).reshape(-1, 2)
            for own in (1, values, values**2)
        )
        # A few patients with most of the images count as few (Kish, 1965).
        effective = counts**2 / cases.sizes_by(cells, size)[:, 2].reshape(-1, 2).clip(min=1)
        others = (counts.sum(axis=0) - counts).clip(min=1)
        usual = (sums.sum(axis=0) - sums) / others
        own = np.divide(sums, counts, out=usual.copy(), where=counts > 0)
        # A further case of each outcome keeps a small cell's variance from being zero.
        variances = (squares + 1) / (counts + 2) - ((sums + 1) / (counts + 2)) ** 2
        errors = np.sqrt(variances / (effective + 1) @ table[:, :2].T ** 2)
        excesses = ((usual - own) @ table[:, :2].T - table[:, 2]) / errors
        yield excesses[:named].max(initial=-np.inf)
