"""The features that factors are searched in, their scaling, and where in an image they peak."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from shortcut_audit.core.metrics import Floats, Integers, Mask
from shortcut_audit.models.features import Features, Table

# The words for more and for less of a statistic. Both are empty where it has no plain name.
Words = tuple[str, str]
# Standardised features are clipped here, so that no outlier decides a regression.
MOST_DEVIATIONS = 4
# The peaks of this many features vote for a place, so that no single one misleads.
VOTERS = 12
# Two peaks agree if they lie within this share of the image's side.
NEAR = 0.14
# A local factor is taken to lie within this share of the side from its place.
PATCH_RADIUS = 0.22


@dataclass(frozen=True)
class Measurements:
    probabilities: Floats
    # Plain statistics of the pixels, and the words for their means and then for their peaks.
    statistics: Features
    words: Sequence[Words]
    # The activations of the model's layers, and of any encoder's.
    activations: Features

    @cached_property
    def table(self) -> Table:
        """Returns all features. The columns of `statistics` come first."""
        return np.nan_to_num(np.hstack(self._blocks), posinf=0, neginf=0)

    @property
    def families(self) -> list[Integers]:
        """Returns sets of columns. A faint cue stands out in one, and is lost among all."""
        sets = [[0, 1, 2, 3], [0], [1], [2], [3], [0, 1], [1, 3]]
        distinct = dict.fromkeys(tuple(self._columns(blocks)) for blocks in sets)
        return [np.array(columns) for columns in distinct if columns]

    @property
    def peak_columns(self) -> Integers:
        return self._columns([1, 3])

    @cached_property
    def places(self) -> NDArray[np.uint8]:
        return np.concatenate([self.statistics.places, self.activations.places], axis=1)

    def _columns(self, blocks: Sequence[int]) -> Integers:
        sizes = [block.shape[1] for block in self._blocks]
        return np.flatnonzero(np.isin(np.repeat(range(len(sizes)), sizes), blocks))

    @property
    def _blocks(self) -> list[Table]:
        parts = self.statistics, self.activations
        return [block for part in parts for block in (part.means, part.peaks)]


@dataclass(frozen=True)
class Scaler:
    """Standardises features, and tames the long tails of activations."""

    scales: Table
    centres: Table
    spreads: Table

    @classmethod
    def fitted(cls, measurements: Measurements, rows: Integers) -> "Scaler":
        table = measurements.table[rows]
        scales = np.abs(table[:, measurements.statistics.width :]).mean(axis=0) / 2 + 1e-9
        tamed = _tamed(table, scales)
        spreads = tamed.std(axis=0)
        return cls(scales, np.median(tamed, axis=0), np.where(spreads > 1e-5, spreads, np.inf))

    def __call__(self, table: Table) -> Table:
        standard = (_tamed(table, self.scales) - self.centres) / self.spreads
        return standard.clip(-MOST_DEVIATIONS, MOST_DEVIATIONS).astype(np.float32)


def _tamed(table: Table, scales: Table) -> Table:
    plain = table.shape[1] - len(scales)
    return np.hstack([table[:, :plain], np.arcsinh(table[:, plain:] / scales)])


@dataclass(frozen=True)
class Places:
    """Where in each image a factor lies, if it lies in one place."""

    # Images x (row, column), as shares of the side.
    centres: Floats
    # The share of the vote that each image's place got.
    agreement: Floats

    def gain(self, present: Mask) -> float:
        """Peaks also gather on the anatomy, so images without the factor are the control."""
        return float(self.agreement[present].mean() - self.agreement[~present].mean())


def places_of(measurements: Measurements, effects: Floats) -> Places:
    """Locates a factor by a vote of the peaks on which it has the largest `effects`."""
    if not len(raised := effects[measurements.peak_columns]):
        count = len(measurements.places)
        return Places(np.full((count, 2), 0.5), np.zeros(count))
    voters: Integers = np.argsort(-raised)[:VOTERS]
    weights, places = raised[voters].clip(min=1e-3) ** 2, measurements.places[:, voters] / 256
    near = np.linalg.norm(places[:, :, None] - places[:, None], axis=3) < NEAR
    support, images = near * weights / weights.sum(), np.arange(len(places))
    votes = support[images, support.sum(axis=2).argmax(axis=1)]
    agreement = votes.sum(axis=1)
    return Places((votes[:, :, None] * places).sum(axis=1) / agreement[:, None], agreement)
