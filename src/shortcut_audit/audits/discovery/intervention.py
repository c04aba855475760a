"""Tests a candidate by adding its factor to held-out images that lack it."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import islice
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.functional import interpolate

from shortcut_audit.audits.discovery.candidate import Candidate
from shortcut_audit.audits.discovery.descriptions import IMAGES_PER_END
from shortcut_audit.audits.discovery.extraction import MeasurementExtractor
from shortcut_audit.audits.discovery.measurements import PATCH_RADIUS
from shortcut_audit.audits.discovery.statistics import DARKEST, frequency_bands
from shortcut_audit.core.checks import CLEAR_Z
from shortcut_audit.core.estimates import Estimate, Mean
from shortcut_audit.core.metrics import Floats, Integers, Mask
from shortcut_audit.data.conditions import Condition, Edit, Rows, to_float, to_uint8
from shortcut_audit.data.filters import pooled
from shortcut_audit.models.devices import CPU

# Shading has this many cells along a side, which is too coarse to hold any anatomy.
SHADING_CELLS = 6
# A pasted patch keeps the tone of its recipient, at this many cells along a side.
BACKGROUND_CELLS = 8
# The mean appearance of this many images is stable.
MOST_DONORS = 100
# This many searched images decide which of the two edits is used.
TRIAL_IMAGES = 8
# An edit counts if its strength, the share of the way from absence to presence, is in this range.
VALID_STRENGTHS = 0.3, 1.6
# A typical edited image may be as vivid as this share of the real ones.
VIVID_SHARE = 0.95
# It may go this far beyond them: in chroma, in its variation, and in its share of burnt-out pixels.
VIVID_MARGINS = torch.tensor([0.01, 0.01, 0.05])
BURNT_OUT = 0.99
# The edits may cost this share of a pass of the model.
EDITED_SHARE = 1 / 4
# A small test set still gets this many edited images, so that one candidate can be tested.
FEWEST_EDITED = 190
# One candidate gets a number of images in this range, or else none.
BUDGET_RANGE = 100, 450
# A suspect gets at least this many, since a verdict may rest on its interval.
SUSPECT_BUDGET = 220


class Appearance(NamedTuple):
    """The mean tone, shading and fine texture of some images."""

    # The logarithm of the brightness in a few cells, and its spread, for each channel.
    shading: Tensor
    contrast: Tensor
    # For the two finest bands, the energy in the flat parts and at the edges.
    energies: Tensor

    @classmethod
    def of(cls, condition: Condition, device: torch.device) -> "Appearance":
        parts = [_appearance(condition.batch(block, device)) for block in condition.in_order()]
        shading, contrast, energies = (torch.cat(p).mean(dim=0) for p in zip(*parts, strict=True))
        return cls(shading, contrast.exp(), energies.exp())

    def to(self, device: torch.device) -> "Appearance":
        return Appearance(*(part.to(device) for part in self))


@dataclass(frozen=True)
class Restyle:
    """Takes images from one appearance to another."""

    source: Appearance
    target: Appearance

    def __call__(self, batch: Tensor, rows: Rows) -> Tensor:
        source, target = (own.to(batch.device) for own in (self.source, self.target))
        size = batch.shape[-2:]
        gamma = (target.contrast / source.contrast)[:, None, None]
        shading = (target.shading - gamma * source.shading)[None]
        shading = interpolate(shading, size, mode="bicubic")
        toned = (gamma * (batch + DARKEST).log() + shading).exp() - DARKEST
        # Sharpening scales a band's energy everywhere. Noise adds the same amount everywhere.
        (flat, edge), (new_flat, new_edge) = source.energies, target.energies
        gains = ((new_edge - new_flat) / (edge - flat).clamp(min=1e-9)).clamp(0.1, 10)
        added = (new_flat - gains * flat).clamp(min=0)
        noise = torch.stack([_noise(row, size) for row in rows]).to(batch)
        grey = (_fine_bands(images) for images in (batch, toned, noise))
        layers = zip(*grey, gains, added, strict=True)
        for band, toned_band, noise_band, gain, energy in layers:
            grain = noise_band / noise_band.std(dim=(2, 3), keepdim=True)
            toned += gain.sqrt() * band - toned_band + energy.sqrt() * grain
        return toned.clamp(0, 1)


@dataclass(frozen=True)
class Paste:
    """Replaces the detail around a place by a donor's. The image keeps its own tone there."""

    images: NDArray[np.uint8]
    # For each recipient: its donor's row in the array, and the place as shares of the side.
    donors: Rows
    places: Floats

    def __call__(self, batch: Tensor, rows: Rows) -> Tensor:
        donors, side = to_float(self.images[self.donors[rows]], batch.device), batch.shape[-1]
        across = (torch.arange(side, device=batch.device) + 0.5) / side
        down, right = (
            across - torch.tensor(self.places[rows, axis]).to(batch)[:, None] for axis in (0, 1)
        )
        distances = (down[:, :, None] ** 2 + right[:, None] ** 2).sqrt()[:, None]
        window = (3 * (1 - distances / PATCH_RADIUS) + 0.5).clamp(0, 1)
        difference = donors - batch
        background = pooled(difference, BACKGROUND_CELLS)
        background = interpolate(background, side, mode="bicubic")
        return (batch + window * (difference - background)).clamp(0, 1)


def _appearance(batch: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    logs = (batch + DARKEST).log()
    # The mean layout is taken out, so that shading does not count as contrast.
    shading = pooled(logs, SHADING_CELLS)
    rest = logs - interpolate(shading, logs.shape[-2:], mode="bicubic")
    contrast = (pooled(rest, 16).std(dim=(2, 3)) + 1e-3).log()
    local = [pooled(band**2, 8).flatten(1) for band in _fine_bands(batch)]
    ordered = torch.stack(local, dim=2).sort(dim=1).values
    return shading, contrast, (ordered[:, [16, 56]] + 1e-7).log()


def _vividness(batch: Tensor) -> Tensor:
    """Returns each image's mean chroma, how much its colour varies, and how much is burnt out."""
    colours = batch - batch.mean(dim=1, keepdim=True)
    chroma = (batch.amax(dim=1) - batch.amin(dim=1)).mean(dim=(1, 2))
    burnt_out = (batch.amax(dim=1) > BURNT_OUT).float().mean(dim=(1, 2))
    return torch.stack([chroma, colours.std(dim=(2, 3)).amax(dim=1), burnt_out], dim=1)


def _fine_bands(images: Tensor) -> Iterator[Tensor]:
    return islice(frequency_bands(images.mean(1, True)), 2)


def _noise(row: int, size: torch.Size) -> Tensor:
    return torch.randn(1, *size, generator=torch.Generator().manual_seed(int(row)))


@dataclass(frozen=True)
class Transplant:
    name: str
    edit: Edit
    # Pasting disturbs an image by itself, so it is compared with a paste that lacks the factor.
    control: Edit | None = None


@dataclass(frozen=True)
class EditResult:
    edit: str
    strength: Estimate
    # The change in decisions, counted in the direction of the members.
    change: Estimate
    before: NDArray[np.uint8]
    after: NDArray[np.uint8]
    is_valid: bool


@dataclass(frozen=True)
class Intervention:
    """`condition` has the population's images. Searched images give and choose the edit."""

    candidate: Candidate
    extractor: MeasurementExtractor
    condition: Condition
    random: np.random.Generator

    def run(self, budget: int) -> EditResult | None:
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
        strengths, changes = self._apply(transplant, rows)
        mean = Mean(candidate.population.bootstrap.mean(strengths, rows))
        shown = np.arange(len(rows))[:IMAGES_PER_END]
        before, after = (
            to_uint8(self._under(edit, rows).batch(shown, self.extractor.device))
            for edit in (None, transplant.edit)
        )
        change = candidate.evidence.change(rows, candidate.sign * changes)
        strength, observed = Estimate("reach", len(rows), mean), candidate.estimates["difference"]
        least, most = VALID_STRENGTHS
        is_complete = least <= strength.value <= most and not change.reason
        # An edit that moves far more decisions than the real factor adds something else.
        is_plausible = not change.interval()[0] > observed.interval(CLEAR_Z)[1]
        is_valid = is_complete and is_plausible and self._is_realistic(after)
        return EditResult(transplant.name, strength, change, before, after, is_valid)

    def _is_realistic(self, edited: NDArray[np.uint8]) -> bool:
        """A model's answer to colours that no real image has says nothing about a real factor."""
        present = np.flatnonzero(self.candidate.present)[:MOST_DONORS]
        real = self._under(None, present).batch(np.arange(len(present)), CPU)
        limits = _vividness(real).quantile(VIVID_SHARE, dim=0) + VIVID_MARGINS
        return bool((_vividness(to_float(edited, CPU)).median(dim=0).values <= limits).all())

    def _transplants(self) -> Iterator[Transplant]:
        candidate, rows, images = self.candidate, self.condition.rows, self.condition.images
        searched, strengths = ~candidate.population.held_out, candidate.strengths
        # The weakest third may not have the factor at all.
        least = np.quantile(strengths[searched & candidate.present], 1 / 3)
        donors = self._sample(searched & (strengths >= least), MOST_DONORS)
        # The same mix of classes on both sides keeps the disease out of their difference.
        chances = searched * candidate.weights
        others = self.random.choice(len(rows), MOST_DONORS, p=chances / chances.sum())
        ends = (
            Appearance.of(self._under(None, own), self.extractor.device) for own in (others, donors)
        )
        yield Transplant("restyled", Restyle(*ends))
        with_it, without = (self.random.choice(own, len(rows)) for own in (donors, others))
        places = candidate.places.centres[with_it]
        pastes = (Paste(images, rows[own], places) for own in (with_it, without))
        yield Transplant("pasted", *pastes)

    def _apply(self, transplant: Transplant, rows: Integers) -> tuple[Floats, Floats]:
        """Returns how far the edit moves the factor in each image, and how its decision changes."""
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
        measured = self.extractor(self._under(edit, rows))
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


def edit_budgets(images: int, suspects: Iterable[bool]) -> Iterator[int]:
    """Yields how many images each candidate's edit may show the model. Suspects get more."""
    left = total = max(int(EDITED_SHARE * images), FEWEST_EDITED)
    fewest, most = BUDGET_RANGE
    for is_suspect in suspects:
        wanted = max(SUSPECT_BUDGET if is_suspect else fewest, total // 3)
        budget = min(wanted, most, left) if left >= fewest else 0
        left -= budget
        yield budget
