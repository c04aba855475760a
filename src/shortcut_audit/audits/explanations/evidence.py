"""The explanations, and what the networks made of them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from shortcut_audit.audits.counterfactuals.evidence import joined_features
from shortcut_audit.audits.explanations.runs import Reader
from shortcut_audit.core.predictions import read_probabilities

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
    # With a folder for each reader.
    predictions: Path
    oracle_features: Path
    # By the network's name.
    features: Mapping[str, Path]
    distances: Mapping[str, Path]

    def probabilities(self, reader: Reader, name: str) -> NDArray[np.float64]:
        return read_probabilities(self.predictions / reader.key / f"{name}.csv", self.cases, "case")

    def embeddings(self, oracles: Sequence[Reader], name: str) -> dict[str, NDArray[np.float64]]:
        folders = {ORACLES: [self.oracle_features / oracle.key for oracle in oracles]}
        folders |= {network: [folder] for network, folder in self.features.items()}
        return {network: joined_features(own, name) for network, own in folders.items()}
