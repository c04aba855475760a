"""Divides the images of one class and the rest by how they were taken."""

from collections.abc import Iterable
from dataclasses import replace
from functools import cached_property

import numpy as np
import pandas as pd

from shortcut_audit.audits.acquisition.estimation import (
    Strata,
    adjusted,
    border_auc,
    look_difference,
    rates_by_look,
)
from shortcut_audit.audits.associations import associations
from shortcut_audit.audits.outcomes import Outcome
from shortcut_audit.core.bootstrap import Bootstrap
from shortcut_audit.core.estimates import Estimate
from shortcut_audit.core.limits import Criteria
from shortcut_audit.core.metrics import Floats, Integers
from shortcut_audit.core.summaries import Row
from shortcut_audit.data.cohort import Cohort
from shortcut_audit.data.looks import LEAST_GAP, Looks, Ridge, looks_in

# The limit is this many times as wide for looks that do not go with the label at all.
WIDEST_LIMIT = 2.5


class Division:
    """Divides the test images that have the outcome's label. The arguments are of all of them."""

    def __init__(
        self, cohort: Cohort, outcome: Outcome, scores: Floats, groups: Integers, criteria: Criteria
    ) -> None:
        known = np.flatnonzero(outcome.sides >= 0)
        self.cohort, self.outcome, self.criteria = cohort, outcome, criteria
        self.appearance = cohort.appearance[known]
        self._rows, self._groups = cohort.test_rows[known], groups[known]
        self._positive = outcome.sides[known] == 1
        self._ranks, self._flagged = outcome.ranks(scores[known]), outcome.flagged(scores[known])
        bootstrap = Bootstrap(groups, criteria.seed)
        self._pooled = Strata(bootstrap, known, self._positive, np.ones((len(known), 1)))

    @cached_property
    def looks(self) -> Looks:
        """The looks that go most with the label, unless the model follows only another pair."""
        found = looks_in(self.appearance, self._positive, self._groups)
        return next(filter(self._is_followed, found), found[0])

    def limit_for(self, looks: Looks) -> float:
        """A model gains little by looks that hardly go with the label, so their limit is wider."""
        gap = looks.label_gap(self._positive) if looks.are_distinct else LEAST_GAP
        factor = float(np.interp(gap, [0, LEAST_GAP], [WIDEST_LIMIT, 1]))
        return factor * self.criteria.limits.acquisition

    def _is_followed(self, looks: Looks) -> bool:
        difference = look_difference(self._pooled, looks, self._flagged)
        low, high = difference.interval()
        is_sure = max(low, -high) > self.criteria.limits.acquisition
        return looks.are_distinct and is_sure and abs(difference.value) > self.limit_for(looks)

    @property
    def look_shares(self) -> list[float]:
        """The shares of the negatives and of the positives that have the positives' look."""
        has_look = self.looks.chances > 0.5
        return [has_look[side].mean() for side in (~self._positive, self._positive)]

    @property
    def label_gap(self) -> float:
        return self.looks.label_gap(self._positive)

    @cached_property
    def fact(self) -> str | None:
        """The fact of the files that goes most with the label, if any goes with it."""
        gaps = {}
        for name, levels in self._levels(self.cohort.facts).items():
            shares = pd.crosstab(levels, self._positive, normalize="columns")
            # With few images, chance alone gives a gap of about this size.
            chance = np.sqrt(len(shares) / np.bincount(self._positive).min()) / 2
            gaps[name] = (shares[True] - shares[False]).clip(lower=0).sum() - chance
        leading = max(gaps, key=gaps.__getitem__, default=None)
        return leading if leading and gaps[leading] >= LEAST_GAP else None

    @cached_property
    def associations(self) -> Row:
        return associations(self.looks.chances > 0.5, self._levels(self.cohort.attributes))

    @cached_property
    def alike(self) -> Strata:
        """Images were taken alike if they share their look, and their level of the `fact`."""
        shares = np.c_[self.looks.chances, 1 - self.looks.chances]
        if self.fact:
            cells = pd.get_dummies(self._levels([self.fact])[self.fact]).to_numpy()
            shares = (shares[:, :, None] * cells[:, None]).reshape(len(shares), -1)
        return replace(self._pooled, shares=shares)

    @cached_property
    def plain(self) -> dict[str, float]:
        """The AUC and the rates on all images."""
        metrics = self._pooled.metrics(self._ranks, self._flagged)
        return {name: float(replicates[0]) for name, replicates in metrics.items()}

    @cached_property
    def estimates(self) -> dict[str, Estimate]:
        ridge = Ridge(self.appearance.border, self._groups)
        estimates = [
            *adjusted(self.alike, self.plain, self.looks, self._ranks, self._flagged),
            look_difference(self._pooled, self.looks, self._flagged),
            *rates_by_look(self._pooled, self.looks, self._flagged),
            border_auc(self._pooled, ridge(self._positive.astype(float))),
        ]
        return {own.metric: replace(own, keys=self.outcome.keys) for own in estimates}

    @property
    def adjustment(self) -> float:
        """How much of the AUC is not earned. All above chance, where that cannot be measured."""
        return self.plain["auc"] - np.nan_to_num(self.estimates["adjusted_auc"].value, nan=0.5)

    def row(self) -> Row:
        numbers = {"separation": self.looks.separation, "label_gap": self.label_gap}
        others = {"pairs": self.alike.pairs, "fact": self.fact}
        return self.outcome.keys | self.plain | numbers | others | self.associations

    def table(self) -> pd.DataFrame:
        return self.cohort.samples.iloc[self._rows][["sample_id"]].assign(
            chance=self.looks.chances,
            evidence=self.looks.evidence,
            positive=self._positive,
            flagged=self._flagged,
            **self.outcome.keys,
        )

    def _levels(self, names: Iterable[str]) -> dict[str, pd.Categorical]:
        return {name: self.cohort.levels(name)[self._rows] for name in names}
