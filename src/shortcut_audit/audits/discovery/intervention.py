"""Tests a candidate by adding its factor to held-out images that lack it."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from shortcut_audit.audits.discovery.candidate import Candidate
from shortcut_audit.audits.discovery.evidence import Mask
from shortcut_audit.audits.discovery.meter import Meter
from shortcut_audit.audits.discovery.transplant import Look, Paste, Restyle
from shortcut_audit.core.checks import CLEAR_Z
from shortcut_audit.core.estimates import Estimate, Mean
from shortcut_audit.core.metrics import Floats, Integers
from shortcut_audit.data.conditions import Condition, Edit, to_uint8

MOST_DONORS, TRIAL_IMAGES, SHOWN_IMAGES = 100, 8, 6
# An edit counts if it moves the factor by this share of the way from absence to presence.
LEAST_REACH, MOST_REACH = 0.3, 1.6


@dataclass(frozen=True)
class Transplant:
    name: str
    edit: Edit
    # Pasting disturbs an image by itself, so it is compared with a paste that lacks the factor.
    control: Edit | None = None


@dataclass(frozen=True)
class Result:
    edit: str
    reach: Estimate
    # The change in decisions, counted in the direction of the members.
    change: Estimate
    before: NDArray[np.uint8]
    after: NDArray[np.uint8]
    # The gap in decisions between real images with and without the factor.
    observed: Estimate

    @property
    def is_valid(self) -> bool:
        """An edit that moves far more decisions than the real factor adds something else."""
        is_plausible = not self.change.interval()[0] > self.observed.interval(CLEAR_Z)[1]
        return (
            LEAST_REACH <= self.reach.value <= MOST_REACH
            and not self.change.reason
            and is_plausible
        )


@dataclass(frozen=True)
class Intervention:
    """`condition` has the population's images. Searched images give and choose the edit."""

    candidate: Candidate
    meter: Meter
    condition: Condition
    random: np.random.Generator

    def run(self, budget: int) -> Result | None:
        """Shows the model at most `budget` images."""
        candidate = self.candidate
        held_out, absent = candidate.population.held_out, ~candidate.present
        trial = self._sample(~held_out & absent, TRIAL_IMAGES)
        transplant = min(
            self._transplants(), key=lambda option: abs(1 - self._apply(option, trial)[0].mean())
        )
        room = (budget - 3 * TRIAL_IMAGES) // (2 if transplant.control else 1)
        rows = self._recipients(held_out & absent, room)
        if not len(rows):
            return None
        reaches, changes = self._apply(transplant, rows)
        reach = Mean(candidate.population.bootstrap.mean(reaches, rows))
        before, after = (
            to_uint8(
                self._under(edit, rows).batch(
                    np.arange(len(rows))[:SHOWN_IMAGES], self.meter.device
                )
            )
            for edit in (None, transplant.edit)
        )
        change = candidate.evidence.change(rows, candidate.sign * changes)
        reached, observed = Estimate("reach", len(rows), reach), candidate.estimates["difference"]
        return Result(transplant.name, reached, change, before, after, observed)

    def _transplants(self) -> Iterator[Transplant]:
        candidate, rows, images = self.candidate, self.condition.rows, self.condition.images
        searched, strengths = ~candidate.population.held_out, candidate.strengths
        # The weakest third may not have the factor at all.
        least = np.quantile(strengths[searched & candidate.present], 1 / 3)
        donors = self._sample(searched & (strengths >= least), MOST_DONORS)
        # The same mix of classes on both sides keeps the disease out of their difference.
        chances = searched * candidate.weights
        others = self.random.choice(len(rows), MOST_DONORS, p=chances / chances.sum())
        looks = (Look.of(self._under(None, own), self.meter.device) for own in (others, donors))
        yield Transplant("restyled", Restyle(*looks))
        with_it, without = (self.random.choice(own, len(rows)) for own in (donors, others))
        places = candidate.places.centres[with_it]
        pastes = (Paste(images, rows[own], places) for own in (with_it, without))
        yield Transplant("pasted", *pastes)

    def _apply(self, transplant: Transplant, rows: Integers) -> tuple[Floats, Floats]:
        """For each image, how far the edit moves the factor, and how the decision changes."""
        candidate = self.candidate
        (weak, before), (strong, after) = (
            self._measure(edit, rows) for edit in (transplant.control, transplant.edit)
        )
        strengths = candidate.population.features @ candidate.factor.weights
        distance = strengths[candidate.present].mean() - strengths[~candidate.present].mean()
        return (strong - weak) / distance, after.astype(float) - before

    def _measure(self, edit: Edit | None, rows: Integers) -> tuple[Floats, Mask]:
        candidate, population = self.candidate, self.candidate.population
        if edit is None:
            return population.features[rows] @ candidate.factor.weights, candidate.flagged[rows]
        measured = self.meter(self._under(edit, rows))
        strengths = population.scaler(measured.table) @ candidate.factor.weights
        return strengths, candidate.outcome.flagged(measured.probabilities)

    def _recipients(self, among: Mask, count: int) -> Integers:
        """The two sides take turns, so that a rare class has its share."""
        sides = self.candidate.outcome.sides
        rows = self._sample(among & (sides >= 0), len(among))
        turns = np.where(sides[rows], sides[rows].cumsum(), (1 - sides[rows]).cumsum())
        return rows[np.argsort(turns, kind="stable")[: max(count, 0)]]

    def _sample(self, among: Mask, count: int) -> Integers:
        return self.random.permutation(np.flatnonzero(among))[:count]

    def _under(self, edit: Edit | None, rows: Integers) -> Condition:
        """The edits address images by position, which is the same in a study and in `audit`."""
        all_rows = self.condition.rows

        def by_position(batch: Tensor, batch_rows: Integers) -> Tensor:
            assert edit
            return edit(batch, np.searchsorted(all_rows, batch_rows))

        return replace(self.condition, rows=all_rows[rows], edit=edit and by_position)
