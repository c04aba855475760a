"""The chain of evidence: is an attribute confounded, encoded, and costly where it misleads?"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from shortcut_audit.audits.review import criteria
from shortcut_audit.audits.subgroups.evaluation import EvaluationSet, Partition
from shortcut_audit.audits.subgroups.measures import FEWEST_FOR_AUC
from shortcut_audit.core.bootstrap import Replicates
from shortcut_audit.core.checks import AcceptanceRange, Comparison
from shortcut_audit.core.estimates import TOO_FEW, Estimate, Proportion
from shortcut_audit.core.findings import Finding
from shortcut_audit.core.metrics import Floats, Integers, column_aucs, cramers_v, positive_classes
from shortcut_audit.core.summaries import Row, estimate, missing
from shortcut_audit.data.levels import BLANK
from shortcut_audit.data.samples import PROBED_IMAGES

PROBE_FOLDS = 5
# A share of the standardised features' total variance. It is fixed, so that nothing is tuned on
# test images.
RIDGE_PENALTY = 0.3
# This floor keeps the rounding errors of a constant feature from being amplified.
LEAST_SCALE = 1e-9
ACCURACIES = ("accuracy_agreeing", "accuracy_conflicting")


def label_associations(cases: EvaluationSet, partition: Partition) -> Iterator[Estimate]:
    """Cramér's V between an attribute and each class."""
    name, classes = partition.keys[0]["attribute"], len(cases.classes)
    counts = cases.sums(partition.codes * classes + cases.labels, len(partition) * classes)
    counts = counts.T.reshape(-1, len(partition), classes)
    for label in positive_classes(classes):
        inside = counts[..., label]
        values = cramers_v(np.stack([inside, counts.sum(axis=2) - inside], axis=2))
        keys = {"class_name": cases.classes[label]} if classes > 2 else {}
        row = estimate("cramers_v", values, len(cases), "")
        yield Estimate.from_row(row, attribute=name, **keys)


def confounding(name: str, estimates: list[Estimate], most: float) -> Finding | None:
    finding = criteria.CONFOUNDING.evaluate(
        [Comparison(association, AcceptanceRange(most=most)) for association in estimates], name
    )
    if finding and finding.verdict == "fail":
        return finding.noting(
            f"So these images cannot tell a model that sees the disease from one that sees the "
            f"{name}, and no score on them shows that the model works."
        )
    return finding and criteria.CONFOUNDING.advised(finding)


@dataclass(frozen=True)
class ProbeInput:
    """What a probe reads, for the test images at the positions `rows`."""

    rows: Integers
    values: Floats
    basis: str = "features"

    @classmethod
    def of_scores(cls, cases: EvaluationSet, probabilities: Floats) -> "ProbeInput":
        """A table of predictions has no features, so its scores are probed. Classes take turns."""
        shuffled = np.random.default_rng(cases.seed).permutation(len(cases))
        turns = pd.Series(shuffled).groupby(cases.labels[shuffled]).cumcount().to_numpy()
        rows = shuffled[np.argsort(turns, kind="stable")[:PROBED_IMAGES]]
        return cls(rows, np.log(probabilities[rows].clip(min=1e-12)), "scores")


def encoding(
    cases: EvaluationSet, names: Sequence[str], features: ProbeInput
) -> Iterator[Estimate]:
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
                own, values = rows[used], features.values[used]
                scores = _cross_fitted(values, one_hot, folds[cases.groups[own]])
                areas.extend(column_aucs(cases.bootstrap, own, one_hot, scores))
                n += int(used.sum())
        keys = {"attribute": name, "basis": features.basis}
        area = Proportion(np.mean(areas, axis=0).round(12), n) if areas else None
        yield Estimate("encoding", n, area, None if area else TOO_FEW, keys)


def _cross_fitted(features: Floats, one_hot: np.ndarray, folds: Integers) -> Floats:
    scores = np.zeros(one_hot.shape)
    for held_out in (folds == fold for fold in np.unique(folds)):
        scores[held_out] = _ridge(features[~held_out], one_hot[~held_out], features[held_out])
    return scores


def _ridge(features: Floats, one_hot: Floats, held_out: Floats) -> Floats:
    """Fits no intercept, which would differ between folds and count against held-out cases."""
    mean, scale = features.mean(axis=0), features.std(axis=0).clip(min=LEAST_SCALE)
    known, targets = (features - mean) / scale, one_hot - one_hot.mean(axis=0)
    # Importing scikit-learn would take a quarter of a table's review. The smaller system is solved.
    penalty = RIDGE_PENALTY * known.shape[1] * np.eye(min(known.shape))
    if len(known) < known.shape[1]:
        weights = known.T @ np.linalg.solve(known @ known.T + penalty, targets)
    else:
        weights = np.linalg.solve(known.T @ known + penalty, known.T @ targets)
    return (held_out - mean) / scale @ weights


def conflict_rows(cases: EvaluationSet, levels: pd.Categorical, y_pred: Integers) -> Iterator[Row]:
    """An image conflicts if its class is rarer at its level than overall. Classes weigh equally."""
    known, classes = np.asarray(levels != BLANK), len(cases.classes)
    counts = np.zeros((len(levels.categories), classes))
    np.add.at(counts, (levels.codes[known], cases.labels[known]), 1)
    rarer = counts * counts.sum() < np.outer(counts.sum(axis=1), counts.sum(axis=0))
    # The third side holds the blanks.
    cells = classes * np.where(known, rarer[levels.codes, cases.labels], 2) + cases.labels
    counted = cases.groups_by(cells, 3 * classes).reshape(3, -1)[:2].min(axis=0) >= FEWEST_FOR_AUC
    if counted.sum() < 2:
        for name in (*ACCURACIES, "conflict_cost"):
            yield missing(name, int(known.sum()), TOO_FEW)
        return
    correct, images = (
        cases.sums(cells, 3 * classes, values).reshape(3, classes, -1)[:2, counted]
        for values in ((y_pred == cases.labels).astype(float), 1)
    )
    scores = (correct / np.where(images > 0, images, np.nan)).mean(axis=1)
    for metric, score, sizes in zip(ACCURACIES, scores, images[..., 0], strict=True):
        yield estimate(metric, score, int(sizes.sum()), TOO_FEW)
    yield estimate("conflict_cost", scores[0] - scores[1], int(known.sum()), TOO_FEW)
