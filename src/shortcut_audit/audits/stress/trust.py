"""The checks that a generator's images must pass before their forecast is believed."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from pandas.api.types import is_numeric_dtype

from shortcut_audit.audits.stress.scores import Outputs, Resampling
from shortcut_audit.core.bootstrap import ClassMeans, Replicates
from shortcut_audit.core.metrics import auc
from shortcut_audit.core.summaries import Row, estimate, missing, row_of
from shortcut_audit.generators.validity.limits import (
    MAX_ERROR_IN_SPREADS,
    MAX_JUDGE_ERROR_SHARE,
    MAX_LABEL_DRIFT,
    MAX_NULL_EDIT_L1,
    MIN_DISTANCE_CLOSED,
    MIN_LABEL_AUC,
    MIN_LABEL_KEPT,
    MIN_UNCHANGED,
    held,
)
from shortcut_audit.generators.validity.looks import look_checks

KEYS = {
    "shift": "str",
    "generator": "str",
    "attribute": "str",
    "limit": "float64",
    "verdict": "str",
    "doubt": "str",
}


def model_doubts(checks: pd.DataFrame, realism: pd.DataFrame) -> dict[tuple[str, str], str]:
    """For each model and generator whose forecast is unreliable, why."""
    doubts = {}
    for (model, generator), own in realism.groupby(["model", "generator"]):
        reasons = checks.loc[checks["generator"] == generator, "doubt"].dropna().tolist()
        reasons += filter(None, [closeness(own).get("doubt")])
        if reasons:
            doubts[model, generator] = "; ".join(reasons)
    return doubts


def closeness(realism: pd.DataFrame) -> Row:
    """An edit can convince a judge, and miss all that a model reacts to. Over its seeds."""
    row = row_of(realism.head(1), "distance_closed") | dict(
        realism[["value", "low", "high"]].mean()
    )
    doubt = "in this model's features, the edit comes little nearer to the target"
    return held(row, doubt, least=MIN_DISTANCE_CLOSED)


def attribute_drifts(
    quality: pd.DataFrame, judges: pd.DataFrame, values: pd.DataFrame
) -> Iterator[Row]:
    """Of the other nodes. `judges` has their judges' scores on the real images with `values`."""
    others = quality[quality["attribute"] != quality["intervention"]]
    for name, own in others.groupby("attribute", sort=False):
        judge, true = judges[judges["attribute"] == name], values[name].dropna()
        if is_numeric_dtype(true):
            error, guess = row_of(judge, "judge_mae")["value"], (true - true.median()).abs().mean()
            row, limit = row_of(own, "mae"), {"most": error + MAX_ERROR_IN_SPREADS * true.std()}
        else:
            error, guess = (
                1 - row_of(judge, "judge_accuracy")["value"],
                1 - true.value_counts(normalize=True).max(),
            )
            row, limit = row_of(own, "unchanged"), {"least": MIN_UNCHANGED}
        # A judge that gives every image the same answer would see no drift.
        if not error <= MAX_JUDGE_ERROR_SHARE * guess:
            row = missing(row["metric"], row["n"], "its judge cannot read it")
        yield held(row, f"the edit also changes {name}", **limit) | {"attribute": name}


@dataclass(frozen=True)
class Checker:
    resampling: Resampling
    # The source's test images, of which every generator made its own.
    source: pd.DataFrame

    def composition(self, distances: ArrayLike) -> Row:
        row = self._mean("null_edit_l1", distances)
        return held(row, "a null edit does not give the image back", most=MAX_NULL_EDIT_L1)

    def artefacts(self, made: pd.DataFrame, real: pd.DataFrame) -> Iterator[Row]:
        rows = self.resampling.rows(self.source)
        return look_checks(made, real, partial(self.resampling.bootstrap.mean, rows=rows))

    def label(
        self, source: Outputs, made: Outputs, target: Outputs, knows_target: bool
    ) -> Iterator[Row]:
        """As the label's judge reads them. What the real target does to it too is no fault."""
        source, made, target = judged = [own.labelled for own in (source, made, target)]
        before, after, there = (
            auc(
                self.resampling.bootstrap,
                self.resampling.rows(own.samples),
                own.labels,
                own.probabilities,
            )
            for own in judged
        )
        n = len(source.samples)
        if not before[0] >= MIN_LABEL_AUC:
            row = missing("label_kept", n, "the judge cannot read the label from the originals")
            doubt = "no judge could check that the label is kept"
            yield held(row, doubt, least=MIN_LABEL_KEPT) | {"doubt": doubt}
            return
        possible = np.fmin(before, there).clip(min=MIN_LABEL_AUC)
        kept = estimate("label_kept", (after - 0.5) / (possible - 0.5), n, "")
        yield held(kept, "the edit hides the label", least=MIN_LABEL_KEPT)
        drift = estimate("label_drift", _drift(*map(self._by_class, judged)), n, "")
        if not knows_target:
            # A judge that has not met the target is itself swayed by its look.
            drift = missing("label_drift", n, "the target has too few labels")
        yield held(drift, "the edit moves images towards another class", most=MAX_LABEL_DRIFT)

    def _by_class(self, outputs: Outputs) -> ClassMeans:
        rows = self.resampling.rows(outputs.samples)
        return self.resampling.bootstrap.class_means(outputs.labels, outputs.probabilities, rows)

    def _mean(self, metric: str, values: ArrayLike) -> Row:
        means = self.resampling.bootstrap.mean(values, self.resampling.rows(self.source))
        return estimate(metric, means, len(self.source), "the source has no test image")


def _drift(source: ClassMeans, made: ClassMeans, target: ClassMeans) -> Replicates:
    """The largest gain of any class, as a share of what being in that class adds."""
    separation = source.inside - source.outside
    gain, real_gain = (own.overall - source.overall for own in (made, target))
    # The mean of a target that lacks a class is not that of the same mix.
    real_gain[np.isnan(target.inside).any(axis=1)] = 0
    return ((gain - np.fmax(real_gain, 0)).clip(min=0) / separation.clip(min=1e-6)).max(axis=1)
