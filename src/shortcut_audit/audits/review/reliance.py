"""Reliance: the mean change in TPR and FPR when one attribute alone is changed."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations

import numpy as np
import pandas as pd

from shortcut_audit.audits.association import BLANK
from shortcut_audit.audits.review.decisions import Tested
from shortcut_audit.audits.review.intervals import TOO_FEW, Change, Pending
from shortcut_audit.core.bootstrap import MIN_DEFINED_SHARE, Replicates
from shortcut_audit.core.metrics import Floats, Integers
from shortcut_audit.core.summaries import Row

FEWEST_GROUPS = 6
# Of the test images: what holds fewer can be left out of a comparison.
NEGLIGIBLE = 0.1
ENTANGLED = "it cannot be told apart from another attribute (review.attributes can leave that out)"


def pairs_of(levels: pd.Categorical) -> list[tuple[str, str]]:
    """Each change leads from the first level to the second. Many blanks are a level too."""
    skipped = BLANK if np.mean(levels == BLANK) < NEGLIGIBLE else None
    return list(combinations([level for level in levels.categories if level != skipped], 2))


def rate_changes(
    tested: Tested, changes: Replicates, groups: Sequence[int], keys: Row, metric: str, n: int
) -> Iterator[Pending]:
    """From replicates x true classes x named classes. `groups` has each true class's cases."""
    enough = [label for label, own in enumerate(groups) if own >= FEWEST_GROUPS]
    for label in tested.positives:
        negatives = [own for own in enough if own != label]
        change: Change | str = TOO_FEW
        if label in enough and negatives:
            tpr, fpr = changes[:, label, label], changes[:, negatives, label].mean(axis=1)
            change = Change((tpr + fpr) / 2, [groups[label], sum(groups[k] for k in negatives)])
            change = change if np.isfinite(tpr + fpr).mean() >= MIN_DEFINED_SHARE else ENTANGLED
        yield Pending(keys | {"class_name": tested.classes[label]}, metric, n, change)


def paired(
    tested: Tested, rows: Integers, before: Floats, after: Floats, keys: Row, metric: str
) -> Iterator[Pending]:
    """From a model's flags for two versions of the same images."""
    groups = [tested.groups_in(rows[tested.labels[rows] == k]) for k in range(len(tested.classes))]
    return rate_changes(
        tested, tested.by_class(after - before, rows), groups, keys, metric, len(rows)
    )


def redrawn(
    tested: Tested,
    rows: Integers,
    before: Floats,
    after: Floats,
    keys: Row,
    drifts: Mapping[str, float],
) -> Iterator[Pending]:
    """An edit that goes part of the way to a class moves a fair model by that share of its gap."""
    labels, flags = tested.labels[rows], (before + after) / 2
    for label, own in zip(
        tested.positives, paired(tested, rows, before, after, keys, "reliance"), strict=True
    ):
        if isinstance(own.estimate, Change):
            separation = flags[labels == label, label].mean() - flags[labels != label, label].mean()
            bias = drifts[tested.classes[label]] * separation
            own = replace(own, estimate=replace(own.estimate, bias=bias))
        yield own


@dataclass(frozen=True)
class Observed:
    """From real images: within each class, a linear model of the decision on all attributes."""

    tested: Tested
    levels: Mapping[str, pd.Categorical]
    flags: Floats

    def between(
        self, attribute: str, pair: tuple[str, str], keys: Row, metric: str
    ) -> Iterator[Pending]:
        contrast = np.zeros(len(self._columns))
        contrast[[self._columns.index((attribute, level)) for level in pair]] = -1, 1
        changes = []
        for effects, projections in self._fits:
            # Where attributes go together, the fit would share their effect out at random.
            identified = np.abs(projections @ contrast - contrast).max(axis=1) < 1e-4
            changes.append(np.where(identified[:, None], contrast @ effects, np.nan))
        tested, members = self.tested, [self.levels[attribute] == level for level in pair]
        groups = [
            min(tested.groups_in(own & (tested.labels == label)) for own in members)
            for label in range(len(tested.classes))
        ]
        n = int(np.sum(members))
        return rate_changes(tested, np.stack(changes, axis=1), groups, keys, metric, n)

    @cached_property
    def _columns(self) -> list[tuple[str, str]]:
        return [(name, level) for name, own in self.levels.items() for level in own.categories]

    @cached_property
    def _fits(self) -> list[tuple[Replicates, Replicates]]:
        """For each true class and replicate: the coefficients, and what the data can identify."""
        design = np.column_stack([self.levels[name] == level for name, level in self._columns])
        width, fits = design.shape[1], []
        for label in range(len(self.tested.classes)):
            rows = np.flatnonzero(self.tested.labels == label)
            kinds, kind_of = np.unique(design[rows].astype(float), axis=0, return_inverse=True)
            classes = self.flags.shape[1]
            cells = kind_of.ravel() * classes + self.flags[rows].argmax(axis=1)
            counts = self.tested.bootstrap.counts(cells, len(kinds) * classes, rows)
            counts = counts.reshape(len(counts), len(kinds), classes)
            squares = (kinds[:, :, None] * kinds[:, None]).reshape(len(kinds), width**2)
            gram = (counts.sum(axis=2) @ squares).reshape(-1, width, width)
            inverse = np.linalg.pinv(gram, rtol=1e-10, hermitian=True)
            fits.append((inverse @ (kinds.T @ counts), inverse @ gram))
        return fits
