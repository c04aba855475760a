"""Does a model encode an attribute, within each class? Encoding alone is not reliance."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from shortcut_audit.audits.review.evaluation import EvaluationSet
from shortcut_audit.audits.review.sampling import PROBED_IMAGES
from shortcut_audit.audits.review.subgroups import FEWEST_FOR_AUC
from shortcut_audit.core.bootstrap import Replicates
from shortcut_audit.core.estimates import TOO_FEW, Estimate, Proportion
from shortcut_audit.core.metrics import Floats, Integers, placements

PROBE_FOLDS = 5
# A share of the standardised features' total variance. It is fixed, so that nothing is tuned on
# test images.
RIDGE_PENALTY = 0.3


@dataclass(frozen=True)
class Features:
    """What a probe reads, for the test images at the positions `rows`."""

    rows: Integers
    values: Floats
    basis: str = "features"

    @classmethod
    def of_scores(cls, cases: EvaluationSet, probabilities: Floats) -> "Features":
        """A table of predictions has no features, so its scores are probed. Classes take turns."""
        shuffled = np.random.default_rng(cases.seed).permutation(len(cases))
        turns = pd.Series(shuffled).groupby(cases.labels[shuffled]).cumcount().to_numpy()
        rows = shuffled[np.argsort(turns, kind="stable")[:PROBED_IMAGES]]
        return cls(rows, np.log(probabilities[rows].clip(min=1e-12)), "scores")


def encoding(cases: EvaluationSet, names: Sequence[str], features: Features) -> Iterator[Estimate]:
    """The AUC of a linear probe that is cross-fitted by group, over the classes and levels."""
    rows, labels = features.rows, cases.labels[features.rows]
    folds = np.random.default_rng(cases.seed).integers(PROBE_FOLDS, size=cases.groups.max() + 1)
    for name in names:
        partition, areas, n = cases.by_level(name), list[Replicates](), 0
        for label in range(len(cases.classes)):
            codes, members = partition.codes[rows], labels == label
            sizes = [cases.groups_in(rows[members & (codes == c)]) for c in range(len(partition))]
            usable = np.flatnonzero((np.array(sizes) >= FEWEST_FOR_AUC) & ~partition.blank)
            if len(usable) > 1:
                used = members & np.isin(codes, usable)
                one_hot = codes[used, None] == usable
                scores = _cross_fitted(
                    features.values[used], one_hot, folds[cases.groups[rows[used]]]
                )
                areas += (
                    _auc(cases, rows[used], *columns)
                    for columns in zip(one_hot.T, scores.T, strict=True)
                )
                n += int(used.sum())
        keys = {"attribute": name, "basis": features.basis}
        area = Proportion(np.mean(areas, axis=0).round(12), n) if areas else None
        yield Estimate("encoding", n, area, None if area else TOO_FEW, keys)


def _auc(cases: EvaluationSet, rows: Integers, positive: np.ndarray, scores: Floats) -> Replicates:
    shares = placements(np.zeros_like(rows), positive, np.unique(scores, return_inverse=True)[1])
    sums, counts = (cases.bootstrap.sums(positive.astype(np.intp), 2, rows, v) for v in (shares, 1))
    means = sums / np.where(counts > 0, counts, np.nan)
    return means.sum(axis=1) - means[0, 0]


def _cross_fitted(features: Floats, one_hot: np.ndarray, folds: Integers) -> Floats:
    scores = np.zeros(one_hot.shape)
    for held_out in (folds == fold for fold in np.unique(folds)):
        scores[held_out] = _ridge(features[~held_out], one_hot[~held_out], features[held_out])
    return scores


def _ridge(features: Floats, one_hot: Floats, held_out: Floats) -> Floats:
    """Fits no intercept, which would differ between folds and count against held-out cases."""
    from sklearn.linear_model import Ridge  # Slow to import, and not every review has a probe.
    from sklearn.preprocessing import StandardScaler

    scaler = StandardScaler().fit(features)
    ridge = Ridge(RIDGE_PENALTY * features.shape[1], fit_intercept=False)
    ridge.fit(scaler.transform(features), one_hot - one_hot.mean(axis=0))
    return ridge.predict(scaler.transform(held_out))
