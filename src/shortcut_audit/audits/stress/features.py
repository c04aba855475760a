"""Where real and generated images lie in a model's own features."""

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

KEYS = {"model": "str", "seed": "Int64", "shift": "str", "generator": "str"}
COMPONENTS = 3
NO_DISTANCE = "the model's features do not tell the domains apart"


@dataclass(frozen=True)
class Cloud:
    samples: pd.DataFrame
    features: Floats


# The keys are a test and a generator.
Clouds = Mapping[tuple[str, str | None], Cloud]


def closed_distances(resampling: Resampling, clouds: Clouds) -> Iterator[Row]:
    """Yields the share of the distance from source to target that each generator closes.

    The share is 1 if its images lie on the target, and 0 if they are as far away as the source.
    """
    source, target = clouds[SOURCE_TEST, None], clouds[REAL_TARGET, None]
    generated = {generator: cloud for (_, generator), cloud in clouds.items() if generator}
    if target.samples.empty:
        row = missing("distance_closed", 0, "the target has no test image")
        yield from (row | {"generator": generator} for generator in generated)
        return
    before = _energy(resampling, source, target)
    apart = (before > 0) & (np.mean(before > 0) >= MIN_DEFINED_SHARE)
    for generator, counterfactuals in generated.items():
        after = _energy(resampling, counterfactuals, target).clip(min=0)
        closed = 1 - np.sqrt(after / np.where(apart, before, np.nan))
        row = estimate("distance_closed", closed, len(counterfactuals.samples), NO_DISTANCE)
        yield row | {"generator": generator}


def _energy(resampling: Resampling, first: Cloud, second: Cloud) -> Replicates:
    """The squared energy distance (Székely and Rizzo, 2013), from pairs of different groups.

    Such pairs avoid a bias from the number of images, and from patients in both clouds.
    """

    def mean_distance(a: Cloud, b: Cloud) -> Replicates:
        groups = [cloud.samples["group_id"].to_numpy() for cloud in (a, b)]
        different_groups = groups[0][:, None] != groups[1]
        left, right = (
            np.concatenate(list(resampling.bootstrap.weights(resampling.rows(cloud.samples))))
            for cloud in (a, b)
        )
        total = (left @ (cdist(a.features, b.features) * different_groups) * right).sum(axis=1)
        with np.errstate(invalid="ignore"):
            return total / (left @ different_groups * right).sum(axis=1)

    return (
        2 * mean_distance(first, second)
        - mean_distance(first, first)
        - mean_distance(second, second)
    )


def principal_components(clouds: Clouds) -> pd.DataFrame:
    """Projects all clouds onto the principal components of their pooled features."""
    clouds = {key: cloud for key, cloud in clouds.items() if len(cloud.samples)}
    pooled = np.concatenate([cloud.features for cloud in clouds.values()])
    pca = PCA(min(COMPONENTS, *pooled.shape), svd_solver="full")
    with np.errstate(invalid="ignore"):  # A dead network has no variance to explain.
        positions = pca.fit_transform(pooled)
    images = pd.concat(
        cloud.samples[["sample_id"]].assign(test=test, generator=generator)
        for (test, generator), cloud in clouds.items()
    )
    components = zip(positions.T, np.nan_to_num(pca.explained_variance_ratio_), strict=True)
    return pd.concat(
        images.assign(component=number, position=position, explained=share)
        for number, (position, share) in enumerate(components, start=1)
    )
