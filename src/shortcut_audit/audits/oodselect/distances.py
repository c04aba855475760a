"""How far each target sample lies from the source, for the `farthest` baseline."""

import numpy as np
from numpy.typing import NDArray

from shortcut_audit.core.metrics import Floats

DISTANCES = "distances.npy"
REFERENCE_SAMPLES, BLOCK = 1000, 4096


def source_distances(features: NDArray[np.floating], sources: int) -> Floats:
    """Returns each target row's mean distance from the source rows, which come first."""
    chosen = np.random.default_rng(0).permutation(sources)[:REFERENCE_SAMPLES]
    reference, distances = features[chosen].astype(np.float64), []
    for start in range(sources, len(features), BLOCK):
        block = features[start : start + BLOCK].astype(np.float64)
        squares = (block**2).sum(axis=1)[:, None] + (reference**2).sum(axis=1)
        distances.append(np.sqrt((squares - 2 * block @ reference.T).clip(min=0)).mean(axis=1))
    return np.concatenate(distances)
