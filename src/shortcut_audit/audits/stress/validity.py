"""Makes the checks that a generator's images must pass before their forecast is believed."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from pandas.api.types import is_numeric_dtype

from shortcut_audit.audits.stress.scores import Outputs, Resampling
from shortcut_audit.core.bootstrap import ClassMeans, Replicates
from shortcut_audit.core.metrics import auc
from shortcut_audit.core.summaries import Row, estimate, missing, row_of
from shortcut_audit.core.wording import where
from shortcut_audit.generators.validity import (
    MAX_CLASSIFIER_ERROR_SHARE,
    MAX_ERROR_IN_SPREADS,
    MAX_LABEL_DRIFT,
    MAX_NULL_EDIT_L1,
    MIN_DISTANCE_CLOSED,
    MIN_LABEL_AUC,
    MIN_LABEL_KEPT,
    MIN_UNCHANGED,
    check_limit,
)

CHECK_KEYS = dict.fromkeys(["shift", "generator", "attribute"], "str")
CHECK_KEYS |= {"limit": "float64", "verdict": "str", "doubt": "str"}
# Why a forecast is unreliable, for each model and generator.
FailureReasons = dict[tuple[str, str], str]


def failure_reasons_by_model(checks: pd.DataFrame, realism: pd.DataFrame) -> FailureReasons:
    failure_reasons = {}
    for (model, generator), rows in realism.groupby(["model", "generator"]):
        reasons = where(checks, generator=generator)["doubt"].dropna().tolist()
        reasons += filter(None, [check_distance(rows).get("doubt")])
        if reasons:
            failure_reasons[model, generator] = "; ".join(reasons)
    return failure_reasons


def check_distance(realism: pd.DataFrame) -> Row:
    """Checks the distance closed in a model's features, averaged over its seeds.

    An edit can convince an attribute classifier, and still miss all that the model reacts to.
    """
    mean = dict(realism[["value", "low", "high"]].mean())
    row = row_of(realism.head(1), "distance_closed") | mean
    failure_reason = "in this model's features, the edit barely moves the images towards the target"
    return check_limit(row, failure_reason, least=MIN_DISTANCE_CLOSED)


def check_attributes(
    quality: pd.DataFrame, classifier_scores: pd.DataFrame, values: pd.DataFrame
) -> Iterator[Row]:
    """Checks that the edit leaves the other nodes unchanged.

    `classifier_scores` holds their attribute classifiers' scores on real images, and `values` holds
    the attributes of those images.
    """
    others = quality[quality["attribute"] != quality["intervention"]]
    for name, rows in others.groupby("attribute", sort=False):
        real_scores, y_true = where(classifier_scores, attribute=name), values[name].dropna()
        if is_numeric_dtype(y_true):
            error = row_of(real_scores, "judge_mae")["value"]
            baseline_error = (y_true - y_true.median()).abs().mean()
            row, limit = row_of(rows, "mae"), {"most": error + MAX_ERROR_IN_SPREADS * y_true.std()}
        else:
            error = 1 - row_of(real_scores, "judge_accuracy")["value"]
            baseline_error = 1 - y_true.value_counts(normalize=True).max()
            row, limit = row_of(rows, "unchanged"), {"least": MIN_UNCHANGED}
        # A classifier that predicts the same value for every image would see no drift.
        if not error <= MAX_CLASSIFIER_ERROR_SHARE * baseline_error:
            reason = "the attribute classifier cannot predict this attribute"
            row = missing(row["metric"], row["n"], reason)
        yield check_limit(row, f"the edit also changes {name}", **limit) | {"attribute": name}


def check_composition(resampling: Resampling, source: pd.DataFrame, distances: ArrayLike) -> Row:
    """Checks the distance of each of the source's test images from its null edit."""
    means = resampling.mean(distances, source)
    row = estimate("null_edit_l1", means, len(source), "the source has no test image")
    return check_limit(row, "a null edit does not give the image back", most=MAX_NULL_EDIT_L1)


def check_label(
    resampling: Resampling, source: Outputs, generated: Outputs, target: Outputs, knows_target: bool
) -> Iterator[Row]:
    """Checks with the label classifier that the edit keeps the label.

    An effect that the real target also has on the classifier is not held against the edit.
    """
    bootstrap, n = resampling.bootstrap, len(source.labelled.samples)
    aucs, class_means = [], []
    for domain in (source.labelled, generated.labelled, target.labelled):
        rows = resampling.rows(domain.samples)
        aucs.append(auc(bootstrap, rows, domain.labels, domain.probabilities))
        class_means.append(bootstrap.class_means(domain.labels, domain.probabilities, rows))
    before, after, on_target = aucs
    if not before[0] >= MIN_LABEL_AUC:
        reason = "the label classifier cannot predict the label from the originals"
        doubt = "the label classifier could not check that the label is kept"
        row = check_limit(missing("label_kept", n, reason), doubt, least=MIN_LABEL_KEPT)
        yield row | {"doubt": doubt}
        return
    attainable = np.fmin(before, on_target).clip(min=MIN_LABEL_AUC)
    kept = estimate("label_kept", (after - 0.5) / (attainable - 0.5), n, "")
    yield check_limit(kept, "the edit hides the label", least=MIN_LABEL_KEPT)
    drift = estimate("label_drift", _label_drift(*class_means), n, "")
    if not knows_target:
        # A classifier that was not trained on the target is itself swayed by its appearance.
        drift = missing("label_drift", n, "the target has too few labels")
    yield check_limit(drift, "the edit moves images towards another class", most=MAX_LABEL_DRIFT)


def _label_drift(source: ClassMeans, generated: ClassMeans, target: ClassMeans) -> Replicates:
    """Returns the largest gain of any class, as a share of what being in that class adds."""
    separation = source.inside - source.outside
    gain, real_gain = (means.overall - source.overall for means in (generated, target))
    # The mean of a target that lacks a class is not that of the same mix.
    real_gain[np.isnan(target.inside).any(axis=1)] = 0
    return ((gain - np.fmax(real_gain, 0)).clip(min=0) / separation.clip(min=1e-6)).max(axis=1)
