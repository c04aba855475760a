"""The evaluation networks' outputs for the real and the generated images."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from shortcut_audit.core.bootstrap import Bootstrap
from shortcut_audit.core.predictions import probabilities_in
from shortcut_audit.core.storage import Arrays, PredictionTables
from shortcut_audit.core.summaries import Row, estimate
from shortcut_audit.data.config.graph import Intervention
from shortcut_audit.data.variables import Variable, values_of, variables_of
from shortcut_audit.generators.config import MeasuredNode
from shortcut_audit.generators.interventions import REAL, real_rows

NO_IMAGE = "no held-out image has a value for this measure"


@dataclass(frozen=True)
class Evidence:
    samples: pd.DataFrame
    images: NDArray[np.uint8]
    graph: Mapping[str, MeasuredNode]
    interventions: Sequence[Intervention]
    split: str
    seed: int
    latents: Arrays
    # `predictions` is keyed by node, `features` by network and `distances` by the distance's name.
    # Where one key has several sets of features, they are joined.
    predictions: Mapping[str, PredictionTables] = field(default_factory=dict)
    features: Mapping[str, Sequence[Arrays]] = field(default_factory=dict)
    distances: Mapping[str, Arrays] = field(default_factory=dict)

    @cached_property
    def values(self) -> pd.DataFrame:
        return values_of(self.samples, self.graph)

    @cached_property
    def variables(self) -> dict[str, Variable]:
        return variables_of(self.samples, self.graph)

    @cached_property
    def held_out(self) -> pd.Index:
        return self.samples.index[self.samples["split"] == self.split]

    def probabilities(self, node: str, key: str, rows: pd.Index) -> NDArray[np.float64]:
        return probabilities_in(self.predictions[node][key], self.samples.loc[rows])

    def real_features(self, sources: Sequence[Arrays], rows: pd.Index) -> NDArray[np.float64]:
        return joined_features(sources, REAL)[self._real_rows.get_indexer(rows)]

    def groups(self, rows: pd.Index) -> NDArray[np.generic]:
        return self.samples.loc[rows, "group_id"].to_numpy()

    def bootstrap(self, rows: pd.Index) -> Bootstrap:
        return Bootstrap(self.groups(rows), self.seed)

    def bins(self, node: str, values: pd.Series) -> pd.Series:
        """Bins the values as the intervention did. An unknown value gets -1."""
        return self.variables[node].bins(values, self.values.loc[self.held_out, node]).fillna(-1)

    def mean(
        self, metric: str, rows: pd.Index, values: ArrayLike, undefined: str = NO_IMAGE
    ) -> Row:
        """Estimates the mean over the `rows` whose value is not NaN."""
        numbers = np.asarray(values, dtype=np.float64)
        known = ~np.isnan(numbers)
        replicates = self.bootstrap(rows[known]).mean(numbers[known], np.arange(known.sum()))
        return estimate(metric, replicates, int(known.sum()), undefined)

    @cached_property
    def _real_rows(self) -> pd.Index:
        return real_rows(self.samples, self.interventions, self.split)


def joined_features(networks: Sequence[Arrays], key: str) -> NDArray[np.float64]:
    return np.hstack([features[key] for features in networks], dtype=np.float64)
