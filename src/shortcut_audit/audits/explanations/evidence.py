"""The explanations, with the networks' predictions and features for them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from shortcut_audit.audits.explanations.runs import ClassifierKey
from shortcut_audit.core.predictions import probabilities_in
from shortcut_audit.core.storage import Arrays, Frames

ORACLES = "oracles"


@dataclass(frozen=True)
class Evidence:
    samples: pd.DataFrame
    cases: pd.DataFrame
    # `originals` and each of the `masks` have a row for each image that is explained.
    originals: NDArray[np.uint8]
    masks: Mapping[str, NDArray[np.bool_ | np.float32]]
    # The keys are runs. Each array has a row for each case.
    generated: Mapping[str, NDArray[np.uint8]]
    # The keys join a classifier's key and a run, as in `wide.p0/originals`.
    predictions: Frames
    oracle_features: Arrays
    # The keys are the names of pretrained networks.
    features: Mapping[str, Arrays]
    distances: Mapping[str, Arrays]

    def probabilities(self, classifier: ClassifierKey, name: str) -> NDArray[np.float64]:
        return probabilities_in(self.predictions[f"{classifier.key}/{name}"], self.cases, "case")

    def embeddings(
        self, oracles: Sequence[ClassifierKey], name: str
    ) -> dict[str, NDArray[np.float64]]:
        oracle_features = [self.oracle_features[f"{oracle.key}/{name}"] for oracle in oracles]
        others = {network: runs[name].astype(np.float64) for network, runs in self.features.items()}
        return {ORACLES: np.hstack(oracle_features, dtype=np.float64)} | others
