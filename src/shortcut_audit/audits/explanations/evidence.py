"""The explanations, and what the networks made of them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from shortcut_audit.audits.explanations.runs import ClassifierKey
from shortcut_audit.core.folders import Arrays, Frames
from shortcut_audit.core.predictions import probabilities_in

ORACLES = "oracles"


@dataclass(frozen=True)
class Evidence:
    samples: pd.DataFrame
    cases: pd.DataFrame
    # These have a row for each image that is explained.
    originals: NDArray[np.uint8]
    masks: Mapping[str, NDArray[np.bool_ | np.float32]]
    # By run, with a row for each case.
    generated: Mapping[str, NDArray[np.uint8]]
    # By the classifier's key and the run, as in `wide.p0/originals`.
    predictions: Frames
    oracle_features: Arrays
    # By the network's name.
    features: Mapping[str, Arrays]
    distances: Mapping[str, Arrays]

    def probabilities(self, classifier: ClassifierKey, name: str) -> NDArray[np.float64]:
        return probabilities_in(self.predictions[f"{classifier.key}/{name}"], self.cases, "case")

    def embeddings(
        self, oracles: Sequence[ClassifierKey], name: str
    ) -> dict[str, NDArray[np.float64]]:
        of_oracles = [self.oracle_features[f"{oracle.key}/{name}"] for oracle in oracles]
        others = {network: runs[name].astype(np.float64) for network, runs in self.features.items()}
        return {ORACLES: np.hstack(of_oracles, dtype=np.float64)} | others
