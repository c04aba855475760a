"""How far a set of images is from real ones, in a network's features.

Intervals resample the judged images, and hold the reference fixed.
"""

import numpy as np
from numpy.typing import NDArray

from shortcut_audit.core.bootstrap import Bootstrap, Replicates

Features = NDArray[np.float64]
# Each resample costs an eigendecomposition.
FRECHET_DRAWS = 200


def frechet_distance(bootstrap: Bootstrap, features: Features, reference: Features) -> Replicates:
    """|m - n|^2 + tr(C + D - 2 (C D)^(1/2)), between Gaussians (Heusel et al., NIPS 2017).

    It grows as the sample shrinks, and a resample holds fewer distinct images. So the resamples
    give the spread alone, around the value.
    """
    centre = reference.mean(axis=0)
    _, spreads, axes = np.linalg.svd((reference - centre) / np.sqrt(len(reference) - 1), False)
    features = features - centre
    # In this basis the features' covariance has the eigenvalues of C D.
    left, lengths, _ = np.linalg.svd(features @ axes.T * spreads, full_matrices=False)
    turned, squares, distances = left * lengths, (features**2).sum(axis=1), []
    for weights in (w for block in bootstrap.weights(np.arange(len(features))) for w in block):
        count = weights.sum()
        offset = np.sum((weights @ features / count) ** 2)
        trace = (weights @ squares - count * offset) / max(count - 1, 1)
        centred = (turned - weights @ turned / count) * np.sqrt(weights / max(count - 1, 1))[
            :, None
        ]
        roots = np.sqrt(np.linalg.eigvalsh(centred.T @ centred).clip(min=0))
        distances.append(offset + trace + np.sum(spreads**2) - 2 * roots.sum())
    value, draws = distances[0], np.array(distances[1:])
    return np.r_[value, value + draws - draws.mean()].clip(min=0)


def kernel_distance(bootstrap: Bootstrap, features: Features, reference: Features) -> Replicates:
    """The unbiased squared MMD under a cubic kernel (Binkowski et al., ICLR 2018)."""
    own, theirs = _kernel(features, features), _kernel(reference, reference)
    for kernel in (own, theirs):  # An image is not paired with itself, however often it is drawn.
        np.fill_diagonal(kernel, 0)
    rows = np.arange(len(features))
    with np.errstate(invalid="ignore", divide="ignore"):
        within = [
            (w @ own * w).sum(axis=1) / (w.sum(axis=1) ** 2 - (w**2).sum(axis=1))
            for w in bootstrap.weights(rows)
        ]
    across = bootstrap.mean(_kernel(features, reference).mean(axis=1), rows)
    return np.concatenate(within) + theirs.sum() / (theirs.size - len(theirs)) - 2 * across


def _kernel(first: Features, second: Features) -> Features:
    products = first @ second.T / first.shape[1] + 1
    return products * products * products
