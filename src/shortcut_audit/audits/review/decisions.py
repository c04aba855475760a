"""A model's answers on the test images, at its frozen threshold."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from shortcut_audit.audits.association import levels_of
from shortcut_audit.core.bootstrap import Bootstrap, Replicates
from shortcut_audit.core.metrics import Floats, Integers, decisions, positive_classes
from shortcut_audit.data.samples import attribute, class_names, labels_of
from shortcut_audit.data.splits import attribute_names

# A score that equals the threshold stays positive, whatever rounding it has been through.
ROUNDING = 1e-9


def decided(probabilities: Floats, threshold: float | None) -> Integers:
    if threshold is None:
        return decisions(probabilities)
    return (probabilities[:, 1] >= threshold - ROUNDING).astype(np.intp)


@dataclass(frozen=True)
class Tested:
    """The labelled test images, which are addressed by position."""

    samples: pd.DataFrame
    classes: list[str]
    bootstrap: Bootstrap

    @classmethod
    def of(cls, samples: pd.DataFrame, seed: int) -> "Tested":
        rows = samples[samples["label"].notna() & (samples["split"] == "test")]
        return cls(rows, class_names(samples), Bootstrap(rows["group_id"], seed))

    @cached_property
    def labels(self) -> Integers:
        return labels_of(self.samples)

    @cached_property
    def everyone(self) -> Integers:
        return np.arange(len(self.samples))

    @property
    def positives(self) -> list[int]:
        return positive_classes(len(self.classes))

    def positions(self, rows: pd.Index) -> Integers:
        return self.samples.index.get_indexer(rows)

    def groups_in(self, rows: Integers | NDArray[np.bool_]) -> int:
        return len(np.unique(self._groups[rows]))

    def by_class(self, values: Floats, rows: Integers) -> Replicates:
        """Replicates x true classes x columns: the means of `values`, which has these rows."""
        members = [self.labels[rows] == label for label in range(len(self.classes))]
        return np.stack([self.bootstrap.mean(values[own], rows[own]) for own in members], axis=1)

    def flags(self, probabilities: Floats, threshold: float | None) -> Floats:
        """Images x classes: 1 for the class that the model names."""
        return np.eye(len(self.classes))[decided(probabilities, threshold)]

    @cached_property
    def _groups(self) -> Integers:
        return pd.factorize(self.samples["group_id"])[0]


def tested_levels(
    samples: pd.DataFrame, tested: Tested, names: Sequence[str] | None
) -> dict[str, pd.Categorical]:
    """Of the named attributes, or of all that vary."""
    rows = samples.index.get_indexer(tested.samples.index)
    levels = {
        name: levels_of(attribute(samples, name))[rows].remove_unused_categories()
        for name in (attribute_names(samples) if names is None else names)
    }
    return {name: own for name, own in levels.items() if names or len(own.categories) > 1}
