"""What is measured of each image: the features that factors are searched in."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from shortcut_audit.core.metrics import Floats, Integers
from shortcut_audit.models.features import Features, Table

# The words for more and for less of a statistic. Both are empty where it has no plain name.
Words = tuple[str, str]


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
        """All features. The columns of `statistics` come first."""
        return np.nan_to_num(np.hstack(self._blocks), posinf=0, neginf=0)

    @property
    def families(self) -> list[Integers]:
        """Sets of the table's columns. A faint cue stands out in one, and is lost among all."""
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
