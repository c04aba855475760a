"""Scores a model on one set of images, weighted to the source's class mix."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from shortcut_audit.core.bootstrap import Bootstrap, Replicates, recentred
from shortcut_audit.core.metrics import (
    Floats,
    Integers,
    area_under_roc,
    calibration_error,
    class_shares,
    decisions,
    positive_classes,
    tpr_at_fpr,
)
from shortcut_audit.core.predictions import (
    REAL_TARGET,
    SOURCE_TEST,
    probabilities_in,
    stressed_name,
)
from shortcut_audit.core.storage import Frames
from shortcut_audit.data.config.shifts import Shift
from shortcut_audit.data.domains import stressed_rows
from shortcut_audit.data.samples import labels_of
from shortcut_audit.generators.store import COUNTERFACTUAL

Scores = dict[str, Replicates]
# With more classes than this, this many labels are sampled for each image from its calibrated
# probabilities. Otherwise the work would be quadratic in the number of classes.
MAX_SAMPLED_LABELS = 12


@dataclass(frozen=True)
class Outputs:
    """Some rows of the samples table, with a model's probabilities for them."""

    samples: pd.DataFrame
    probabilities: NDArray[np.float64]

    @property
    def labelled(self) -> "Outputs":
        known = self.samples["label"].notna().to_numpy()
        return Outputs(self.samples[known], self.probabilities[known])

    @property
    def labels(self) -> Integers:
        return labels_of(self.samples)


# Returns a model's outputs under a test. A test with generated images also names the generator.
Predictions = Callable[..., Outputs]


def predictions_of(tables: Frames, samples: pd.DataFrame, shift: Shift) -> Predictions:
    """Matches the tables of one model's predictions with the samples that each test shows."""
    domains = stressed_rows(samples, shift)

    def outputs(test: str, generator: str | None = None) -> Outputs:
        rows = domains.get(test, domains[SOURCE_TEST])
        return Outputs(rows, probabilities_in(tables[stressed_name(test, generator)], rows))

    return outputs


def compared_tests(generators: Iterable[str]) -> list[tuple[str, str | None]]:
    """Lists the source, the real target and each generator's counterfactuals."""
    return [(SOURCE_TEST, None), (REAL_TARGET, None), *((COUNTERFACTUAL, g) for g in generators)]


@dataclass(frozen=True)
class Resampling:
    """One bootstrap over the whole test split, which pairs all domains, models and shifts."""

    bootstrap: Bootstrap
    index: pd.Index

    @classmethod
    def of(cls, samples: pd.DataFrame, seed: int) -> "Resampling":
        test_rows = samples[samples["split"] == "test"]
        return cls(Bootstrap(test_rows["group_id"], seed), test_rows.index)

    def rows(self, samples: pd.DataFrame) -> Integers:
        return self.index.get_indexer(samples.index)

    def mean(self, values: ArrayLike, samples: pd.DataFrame) -> Replicates:
        return self.bootstrap.mean(values, self.rows(samples))


@dataclass(frozen=True)
class Scorer:
    resampling: Resampling
    # The source's class mix in each replicate.
    mix: Floats
    # A class is flagged where its probability is above that class's threshold.
    thresholds: Floats
    fpr: float

    @classmethod
    def of(
        cls, resampling: Resampling, source: Outputs, validation: Outputs, fpr: float
    ) -> "Scorer":
        source, classes = source.labelled, source.probabilities.shape[1]
        mix = resampling.mean(np.eye(classes)[source.labels], source.samples)
        return cls(resampling, mix, frozen_thresholds(validation.labelled, fpr), fpr)

    def at(self, threshold: float) -> "Scorer":
        """Returns a scorer with a model's declared threshold. A score equal to it is positive."""
        return replace(self, thresholds=np.array([1 - threshold, np.nextafter(threshold, 0)]))

    def thinned(self, kept: Floats) -> "Scorer":
        """Reweights as if only the share `kept` of each class were left, without sampling noise."""
        return replace(self, mix=self.mix * kept / (self.mix @ kept)[:, None])

    def decided(self, probabilities: Floats) -> Integers:
        """Applies the frozen threshold. With more than two classes, the most probable one wins."""
        if probabilities.shape[1] > 2:
            return decisions(probabilities)
        return (probabilities[:, 1] > self.thresholds[1]).astype(np.intp)

    def scores(self, outputs: Outputs) -> Scores:
        known = outputs.labelled
        rows = self.resampling.rows(known.samples)
        scores = self._scores(rows, known.labels, known.probabilities)
        return scores | {"calibration_error": recentred(scores["calibration_error"])}

    def expected(self, outputs: Outputs, class_weights: Floats) -> Scores:
        """Scores without labels: each image counts for each class by its calibrated probability."""
        count, classes = class_weights.shape
        labels = np.tile(np.arange(classes), (count, 1))
        if classes > MAX_SAMPLED_LABELS:
            offsets = np.random.default_rng(0).random((count, 1))
            quantiles = (offsets + np.arange(MAX_SAMPLED_LABELS)) / MAX_SAMPLED_LABELS
            sampled = list(map(np.searchsorted, class_weights.cumsum(axis=1), quantiles))
            labels = np.array(sampled).clip(max=classes - 1)
            class_weights = np.ones(labels.shape)
        rows = self.resampling.rows(outputs.samples).repeat(labels.shape[1])
        probabilities = outputs.probabilities.repeat(labels.shape[1], axis=0)
        scores = self._scores(rows, labels.ravel(), probabilities, class_weights.ravel())
        del scores["calibration_error"]  # This estimate assumes that calibration does not change.
        return scores

    def flipped(self, before: Outputs, after: Outputs) -> Replicates:
        """Estimates the share of the same images whose decision differs."""
        flips = self.decided(before.probabilities) != self.decided(after.probabilities)
        shares = self.resampling.mean(flips, before.samples)
        lacks_threshold = len(self.thresholds) == 2 and np.isnan(self.thresholds[1])
        return shares * np.nan if lacks_threshold else shares

    def _scores(
        self, rows: Integers, labels: Integers, probabilities: Floats, weights: Floats | float = 1
    ) -> Scores:
        blocks = class_shares(self.resampling.bootstrap, rows, labels, self.mix, weights)
        with np.errstate(invalid="ignore"):
            scored = [self._block(shares, labels, probabilities) for shares in blocks]
        return {name: np.concatenate([block[name] for block in scored]) for name in scored[0]}

    def _block(self, shares: Floats, labels: Integers, probabilities: Floats) -> Scores:
        classes = probabilities.shape[1]
        one_hot, most_probable = np.eye(classes)[labels], np.eye(classes)[decisions(probabilities)]
        positives, totals = positive_classes(classes), shares @ one_hot
        # Without one of the source's classes, the mix cannot be matched.
        matched = np.where(np.isclose(totals.sum(axis=1), 1), 1, np.nan)

        def rates(y_pred: Floats) -> tuple[Replicates, Replicates]:
            true = shares @ (y_pred * one_hot) / totals
            false = shares @ (y_pred * (1 - one_hot)) / (shares @ (1 - one_hot))
            tpr, fpr = true[:, positives].mean(axis=1), false[:, positives].mean(axis=1)
            return tpr, fpr * matched if classes > 2 else fpr

        flagged = np.where(np.isnan(self.thresholds), np.nan, probabilities > self.thresholds)
        (tpr, fpr), (recall, top_class_fpr) = rates(flagged), rates(most_probable)
        on_curves = [
            tpr_at_fpr(shares, labels == c, probabilities[:, c], self.fpr) for c in positives
        ]
        correct = shares @ (most_probable * one_hot)
        return {
            "auc": area_under_roc(shares, labels, probabilities),
            "tpr_at_fpr": np.mean(on_curves, axis=0),
            "tpr": tpr,
            "fpr": fpr,
            "accuracy": correct.sum(axis=1) * matched,
            "balanced_accuracy": (correct / totals).mean(axis=1),
            "recall": recall,
            "specificity": 1 - top_class_fpr,
            "calibration_error": calibration_error(shares, labels, probabilities) * matched,
        }


def frozen_thresholds(validation: Outputs, fpr: float) -> Floats:
    """Finds for each class the lowest threshold that at most `fpr` of its negatives exceed."""
    thresholds = []
    for label, column in enumerate(validation.probabilities.T):
        negatives = np.sort(column[validation.labels != label])[::-1]
        thresholds.append(negatives[int(fpr * len(negatives) + 1e-9)] if len(negatives) else np.nan)
    return np.array(thresholds)
