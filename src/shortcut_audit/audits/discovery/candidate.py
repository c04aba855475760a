"""A factor among all test images, with what can be observed of it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from shortcut_audit.audits.discovery.criteria import (
    SIGNIFICANCE_LEVEL,
    is_a_source,
    is_unexplained,
    is_unlike_a_disease,
)
from shortcut_audit.audits.discovery.evidence import Evidence, p_value
from shortcut_audit.audits.discovery.measurements import Measurements, Places, Scaler, places_of
from shortcut_audit.audits.discovery.search import Factor, discreteness
from shortcut_audit.audits.outcomes import Outcome
from shortcut_audit.core.bootstrap import Bootstrap
from shortcut_audit.core.estimates import Estimate
from shortcut_audit.core.metrics import Floats, Integers, Mask
from shortcut_audit.models.features import Table

# From this gain in the agreement of its peaks, a factor is a local object beyond doubt.
CLEARLY_LOCAL = 0.2


@dataclass(frozen=True)
class Population:
    """The test images, addressed by position. The search sees those that are not `held_out`."""

    measurements: Measurements
    outcomes: Sequence[Outcome]
    groups: Integers
    held_out: Mask
    seed: int

    @cached_property
    def scaler(self) -> Scaler:
        return Scaler.fitted(self.measurements, np.flatnonzero(~self.held_out))

    @cached_property
    def features(self) -> Table:
        return self.scaler(self.measurements.table)

    @cached_property
    def scores(self) -> Floats:
        """Returns the normal scores, as images x outcomes."""
        probabilities = self.measurements.probabilities
        return np.column_stack([outcome.normal_scores(probabilities) for outcome in self.outcomes])

    @cached_property
    def bootstrap(self) -> Bootstrap:
        return Bootstrap(self.groups, self.seed)


@dataclass(frozen=True, eq=False)
class Candidate:
    population: Population
    factor: Factor
    # The number of candidates that its tests are corrected for.
    tried: int
    least_auc: float

    def oriented(self) -> "Candidate":
        """An object can be in most images. Edits and words need the side that has it."""
        other = replace(self, factor=self.factor.reversed())
        gains = [each.places.gain(each.present) for each in (self, other)]
        return other if gains[1] > max(gains[0], CLEARLY_LOCAL) else self

    @cached_property
    def strengths(self) -> Table:
        strengths = self.population.features @ self.factor.weights
        strengths[~self.population.held_out] = self.factor.left_out
        return strengths

    @cached_property
    def present(self) -> Mask:
        return self.strengths >= self.factor.cut

    @property
    def members(self) -> Mask:
        """Marks the images in which the model's score is the higher."""
        return self.present == self.factor.raises

    @property
    def sign(self) -> int:
        return 1 if self.factor.raises else -1

    @property
    def outcome(self) -> Outcome:
        return self.population.outcomes[self.factor.column]

    @cached_property
    def flagged(self) -> Mask:
        return self.outcome.flagged(self.population.measurements.probabilities)

    @cached_property
    def evidence(self) -> Evidence:
        known = self.population
        sides = self.outcome.sides
        return Evidence(known.bootstrap, known.groups, sides, self.members, known.held_out)

    @cached_property
    def estimates(self) -> dict[str, Estimate]:
        evidence, strengths = self.evidence, self.strengths
        absent_at = np.median(strengths[~self.present])
        present_at = np.median(strengths[self.present])
        levels = (strengths - absent_at) / (present_at - absent_at)
        difference = evidence.gap("difference", self.flagged)
        if difference.reason:
            # A rare factor stays unconfirmed, and all groups say whether that matters.
            everyone = replace(evidence, held_out=np.ones(len(strengths), bool))
            difference = everyone.gap("difference", self.flagged)
        estimates = [
            evidence.gap("score_gap", self._scores),
            difference,
            evidence.label_share(self._scores, self.least_auc, self.factor.saw_labels),
            evidence.separation("separation", levels),
            evidence.label_gap(),
            evidence.auc("members_auc", self._scores, self.members),
            evidence.auc("others_auc", self._scores, ~self.members),
            *evidence.off_class(levels if self.factor.raises else 1 - levels),
        ]
        return {estimate.metric: estimate for estimate in estimates}

    @property
    def p_adjusted(self) -> float:
        """Tests whether members score higher within each class, in the held-out groups."""
        return min(1, self.tried * p_value(self.estimates["score_gap"]))

    @property
    def p_label(self) -> float:
        """Tests whether the labels explain less of the effect than a sign of disease would."""
        share = self.estimates["label_share"]
        return min(1, self.tried * (1 - p_value(share, 1))) if share.statistic else 1

    @property
    def is_confirmed(self) -> bool:
        return self.p_adjusted < SIGNIFICANCE_LEVEL

    @property
    def is_suspect(self) -> bool:
        return any(self.priority[1:4])

    @property
    def priority(self) -> tuple[bool, bool, bool, bool, float]:
        """Those that may be shortcuts come first, then the strong, discrete and unexplained."""
        marks = self.present.astype(np.float32)
        effect = abs(np.corrcoef(marks, self._scores)[0, 1])
        explained = np.nan_to_num(self.estimates["label_share"].value, nan=1).clip(0, 1)
        return (
            self.is_confirmed,
            is_unexplained(self.estimates, self.p_label),
            is_a_source(self.estimates),
            is_unlike_a_disease(self.estimates),
            effect * float(discreteness(self.strengths, marks)) * (1.5 - explained),
        )

    @cached_property
    def weights(self) -> Floats:
        """Weights the images without the factor, so that they have the others' mix of classes."""
        sides = self.outcome.sides + 1
        with_it = np.bincount(sides[self.present], minlength=3)
        without = np.bincount(sides[~self.present], minlength=3)
        weights = ~self.present * ((with_it + 1e-3) / without.clip(min=1))[sides]
        return weights / weights.sum()

    @cached_property
    def effects(self) -> Floats:
        """Returns how far the factor moves each feature, in standard deviations of the rest."""
        table = self.population.measurements.table
        change = table[self.present].mean(axis=0) - self.weights @ table
        return change / np.fmax(table[~self.present].std(axis=0), 0.1 * table.std(axis=0) + 1e-6)

    @cached_property
    def places(self) -> Places:
        return places_of(self.population.measurements, self.effects)

    @property
    def _scores(self) -> Floats:
        return self.population.scores[:, self.factor.column]
