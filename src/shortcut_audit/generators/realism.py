"""Measures how far a set of images is from real ones, in a network's features.

Intervals resample the evaluated images, and hold the reference fixed.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from shortcut_audit.core.bootstrap import Bootstrap, Replicates, recentred
from shortcut_audit.core.summaries import Row, estimate, missing

Floats = NDArray[np.float64]
# Each resample costs an eigendecomposition.
FRECHET_DRAWS = 200
FEWEST_FOR_REALISM = 10


@dataclass(frozen=True)
class Reference:
    features: Floats
    groups: NDArray[np.generic]
    # How much each image counts. The shares add up to 1.
    shares: Floats


def realism_rows(
    network: str, features: Floats, groups: NDArray[np.generic], reference: Reference, seed: int
) -> Iterator[Row]:
    """Yields FID and KID. Their names carry the network's name, unless it is Inception."""
    for metric, distance in {"fid": frechet_distance, "kid": kernel_distance}.items():
        name, n = metric if network == "inception" else f"{metric}_{network}", len(features)
        if min(n, int(np.count_nonzero(reference.shares))) < FEWEST_FOR_REALISM:
            yield missing(name, n, "too few images")
        else:
            replicates = distance(features, groups, reference, seed)
            yield estimate(name, replicates, n, "the images are of one group")


def frechet_distance(
    features: Floats, groups: NDArray[np.generic], reference: Reference, seed: int
) -> Replicates:
    """Returns |m - n|^2 + tr(C + D - 2 (C D)^(1/2)) of two Gaussians (Heusel et al., NIPS 2017).

    The distance grows as the sample shrinks, and a resample holds fewer distinct images. So the
    resamples give only the spread around the value.
    """
    shares, centre = reference.shares, reference.shares @ reference.features
    scaled = (reference.features - centre) * np.sqrt(shares / (1 - shares @ shares))[:, None]
    _, spreads, axes = np.linalg.svd(scaled, full_matrices=False)
    features = features - centre
    # In this basis the features' covariance has the eigenvalues of C D.
    left, lengths, _ = np.linalg.svd(features @ axes.T * spreads, full_matrices=False)
    turned, squares, distances = left * lengths, (features**2).sum(axis=1), []
    blocks = Bootstrap(groups, seed, FRECHET_DRAWS).weights(np.arange(len(features)))
    for weights in (weights for block in blocks for weights in block):
        count = weights.sum()
        offset, freedom = np.sum((weights @ features / count) ** 2), max(count - 1, 1)
        trace = (weights @ squares - count * offset) / freedom
        centred = (turned - weights @ turned / count) * np.sqrt(weights / freedom)[:, None]
        roots = np.sqrt(np.linalg.eigvalsh(centred.T @ centred).clip(min=0))
        distances.append(offset + trace + np.sum(spreads**2) - 2 * roots.sum())
    return recentred(np.array(distances)).clip(min=0)


def kernel_distance(
    features: Floats, groups: NDArray[np.generic], reference: Reference, seed: int
) -> Replicates:
    """Returns the unbiased squared MMD under a cubic kernel (Binkowski et al., ICLR 2018)."""
    bootstrap, rows = Bootstrap(groups, seed), np.arange(len(features))
    within = _mean_kernel(features, groups, np.concatenate(list(bootstrap.weights(rows))))
    within_reference = _mean_kernel(
        reference.features, reference.groups, reference.shares[np.newaxis]
    )
    across = bootstrap.mean(_kernel(features, reference.features) @ reference.shares, rows)
    return within + within_reference - 2 * across


def _mean_kernel(features: Floats, groups: NDArray[np.generic], weights: Floats) -> Replicates:
    """Averages the kernel for each row of weights.

    Only pairs from different groups count, since one patient's images are alike.
    """
    _, numbers = np.unique(groups, return_inverse=True)
    kernel = _kernel(features, features)
    kernel[numbers[:, None] == numbers] = 0
    pairs = [row.sum() ** 2 - np.sum(np.bincount(numbers, row) ** 2) for row in weights]
    with np.errstate(invalid="ignore"):
        return (weights @ kernel * weights).sum(axis=1) / pairs


def _kernel(first: Floats, second: Floats) -> Floats:
    products = first @ second.T / first.shape[1] + 1
    return products * products * products
