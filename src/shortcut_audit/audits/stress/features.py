"""Compares real and generated images in a model's own features."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.spatial.distance import cdist
from sklearn.decomposition import PCA

from shortcut_audit.audits.stress.scores import Resampling
from shortcut_audit.core.bootstrap import MIN_DEFINED_SHARE, Replicates
from shortcut_audit.core.metrics import Floats
from shortcut_audit.core.predictions import REAL_TARGET, SOURCE_TEST
from shortcut_audit.core.summaries import Row, estimate, missing

REALISM_KEYS = {"model": "str", "seed": "Int64", "shift": "str", "generator": "str"}
# The report has room for this many principal components side by side.
COMPONENTS = 3
NO_DISTANCE = "the model's features do not tell the domains apart"


@dataclass(frozen=True)
class Embedding:
    samples: pd.DataFrame
    features: Floats


# The keys are a test and a generator.
Embeddings = Mapping[tuple[str, str | None], Embedding]


def closed_distances(resampling: Resampling, embeddings: Embeddings) -> Iterator[Row]:
    """Yields the share of the distance from source to target that each generator closes.

    The share is 1 if its images lie on the target, and 0 if they are as far away as the source.
    """
    source, target = embeddings[SOURCE_TEST, None], embeddings[REAL_TARGET, None]
    generated = {generator: images for (_, generator), images in embeddings.items() if generator}
    if target.samples.empty:
        row = missing("distance_closed", 0, "the target has no test image")
        yield from (row | {"generator": generator} for generator in generated)
        return
    before = _energy_distance(resampling, source, target)
    apart = (before > 0) & (np.mean(before > 0) >= MIN_DEFINED_SHARE)
    for generator, counterfactuals in generated.items():
        after = _energy_distance(resampling, counterfactuals, target).clip(min=0)
        closed = 1 - np.sqrt(after / np.where(apart, before, np.nan))
        row = estimate("distance_closed", closed, len(counterfactuals.samples), NO_DISTANCE)
        yield row | {"generator": generator}


def _energy_distance(resampling: Resampling, first: Embedding, second: Embedding) -> Replicates:
    """Estimates the squared energy distance (Székely and Rizzo, 2013).

    Pairs of different groups avoid a bias from the number of images, and from shared patients.
    """

    def mean_distance(a: Embedding, b: Embedding) -> Replicates:
        groups = [images.samples["group_id"].to_numpy() for images in (a, b)]
        different_groups = groups[0][:, None] != groups[1]
        left, right = (
            np.concatenate(list(resampling.bootstrap.weights(resampling.rows(images.samples))))
            for images in (a, b)
        )
        total = (left @ (cdist(a.features, b.features) * different_groups) * right).sum(axis=1)
        with np.errstate(invalid="ignore"):
            return total / (left @ different_groups * right).sum(axis=1)

    between = mean_distance(first, second)
    return 2 * between - mean_distance(first, first) - mean_distance(second, second)


def principal_components(embeddings: Embeddings) -> pd.DataFrame:
    """Projects all embeddings onto the principal components of their pooled features."""
    embeddings = {key: images for key, images in embeddings.items() if len(images.samples)}
    pooled = np.concatenate([images.features for images in embeddings.values()])
    pca = PCA(min(COMPONENTS, *pooled.shape), svd_solver="full")
    with np.errstate(invalid="ignore"):  # A dead network has no variance to explain.
        positions = pca.fit_transform(pooled)
    keys = pd.concat(
        images.samples[["sample_id"]].assign(test=test, generator=generator)
        for (test, generator), images in embeddings.items()
    )
    components = zip(positions.T, np.nan_to_num(pca.explained_variance_ratio_), strict=True)
    return pd.concat(
        keys.assign(component=number, position=position, explained=share)
        for number, (position, share) in enumerate(components, start=1)
    )
