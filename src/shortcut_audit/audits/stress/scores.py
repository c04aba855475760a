"""A model's scores on one set of images, weighted to the source's class mix."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from numpy.typing import NDArray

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
from shortcut_audit.data.samples import labels_of

Scores = dict[str, Replicates]
# Of more classes, so many are drawn for an image by its chances. Else the work is quadratic.
MOST_CHANCES = 12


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


@dataclass(frozen=True)
class Resampling:
    """One bootstrap over the whole test split, which pairs all domains, models and shifts."""

    bootstrap: Bootstrap
    index: pd.Index

    @classmethod
    def of(cls, samples: pd.DataFrame, seed: int) -> "Resampling":
        tested = samples[samples["split"] == "test"]
        return cls(Bootstrap(tested["group_id"], seed), tested.index)

    def rows(self, samples: pd.DataFrame) -> Integers:
        return self.index.get_indexer(samples.index)


@dataclass(frozen=True)
class Scorer:
    resampling: Resampling
    # The source's class mix in each replicate.
    mix: Floats
    # A class is flagged where its probability is above its own.
    thresholds: Floats
    fpr: float

    @classmethod
    def of(
        cls, resampling: Resampling, source: Outputs, validation: Outputs, fpr: float
    ) -> "Scorer":
        source, classes = source.labelled, source.probabilities.shape[1]
        members = np.eye(classes)[source.labels]
        mix = resampling.bootstrap.mean(members, resampling.rows(source.samples))
        return cls(resampling, mix, frozen_thresholds(validation.labelled, fpr), fpr)

    def at(self, threshold: float) -> "Scorer":
        """With a model's own threshold, which a positive score may equal."""
        return replace(self, thresholds=np.array([1 - threshold, np.nextafter(threshold, 0)]))

    def thinned(self, kept: Floats) -> "Scorer":
        """As if only this share of each class were left, without the noise of drawing it."""
        return replace(self, mix=self.mix * kept / (self.mix @ kept)[:, None])

    def decided(self, probabilities: Floats) -> Integers:
        """By the frozen threshold, or with more than two classes the most probable one."""
        if probabilities.shape[1] > 2:
            return decisions(probabilities)
        return (probabilities[:, 1] > self.thresholds[1]).astype(np.intp)

    def scores(self, outputs: Outputs) -> Scores:
        own = outputs.labelled
        scores = self._scores(self.resampling.rows(own.samples), own.labels, own.probabilities)
        return scores | {"calibration_error": recentred(scores["calibration_error"])}

    def expected(self, outputs: Outputs, chances: Floats) -> Scores:
        """Without labels: each image counts for each class by its chance of being in it."""
        count, classes = chances.shape
        labels = np.tile(np.arange(classes), (count, 1))
        if classes > MOST_CHANCES:
            steps = (
                np.random.default_rng(0).random((count, 1)) + np.arange(MOST_CHANCES)
            ) / MOST_CHANCES
            labels = np.array(list(map(np.searchsorted, chances.cumsum(axis=1), steps))).clip(
                max=classes - 1
            )
            chances = np.ones(labels.shape)
        rows = self.resampling.rows(outputs.samples).repeat(labels.shape[1])
        probabilities = outputs.probabilities.repeat(labels.shape[1], axis=0)
        scores = self._scores(rows, labels.ravel(), probabilities, chances.ravel())
        del scores["calibration_error"]  # The chances assume that it does not change.
        return scores

    def flipped(self, before: Outputs, after: Outputs) -> Replicates:
        """The share of the same images whose decision differs."""
        flips = self.decided(before.probabilities) != self.decided(after.probabilities)
        shares = self.resampling.bootstrap.mean(flips, self.resampling.rows(before.samples))
        return shares * (
            np.nan if len(self.thresholds) == 2 and np.isnan(self.thresholds[1]) else 1
        )

    def _scores(
        self, rows: Integers, labels: Integers, probabilities: Floats, weights: Floats | float = 1
    ) -> Scores:
        blocks = class_shares(self.resampling.bootstrap, rows, labels, self.mix, weights)
        with np.errstate(invalid="ignore"):
            scored = [self._block(shares, labels, probabilities) for shares in blocks]
        return {name: np.concatenate([own[name] for own in scored]) for name in scored[0]}

    def _block(self, shares: Floats, labels: Integers, probabilities: Floats) -> Scores:
        classes = probabilities.shape[1]
        members, chosen = np.eye(classes)[labels], np.eye(classes)[decisions(probabilities)]
        positives, totals = positive_classes(classes), shares @ members
        # Without one of the source's classes, the mix cannot be matched.
        matched = np.where(np.isclose(totals.sum(axis=1), 1), 1, np.nan)

        def rates(said: Floats) -> tuple[Replicates, Replicates]:
            true = shares @ (said * members) / totals
            false = shares @ (said * (1 - members)) / (shares @ (1 - members))
            return true[:, positives].mean(axis=1), false[:, positives].mean(axis=1) * (
                matched if classes > 2 else 1
            )

        flagged = np.where(np.isnan(self.thresholds), np.nan, probabilities > self.thresholds)
        (tpr, fpr), (recall, false_alarms) = rates(flagged), rates(chosen)
        on_curves = [
            tpr_at_fpr(shares, labels == c, probabilities[:, c], self.fpr) for c in positives
        ]
        right = shares @ (chosen * members)
        return {
            "auc": area_under_roc(shares, labels, probabilities),
            "tpr_at_fpr": np.mean(on_curves, axis=0),
            "tpr": tpr,
            "fpr": fpr,
            "accuracy": right.sum(axis=1) * matched,
            "balanced_accuracy": (right / totals).mean(axis=1),
            "recall": recall,
            "specificity": 1 - false_alarms,
            "calibration_error": calibration_error(shares, labels, probabilities) * matched,
        }


def frozen_thresholds(validation: Outputs, fpr: float) -> Floats:
    """For each class, the lowest that at most `fpr` of the other classes' images exceed."""

    def threshold(negatives: Floats) -> float:
        allowed = int(fpr * len(negatives) + 1e-9)
        return np.sort(negatives)[::-1][allowed] if len(negatives) else np.nan

    columns = enumerate(validation.probabilities.T)
    return np.array([threshold(own[validation.labels != label]) for label, own in columns])
