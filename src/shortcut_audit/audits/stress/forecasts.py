"""Scores a model under every test of a shift, and compares the forecasts with the real changes."""

from collections.abc import Callable, Iterable, Iterator

import numpy as np
import pandas as pd
from scipy.optimize import minimize
from scipy.special import log_softmax

from shortcut_audit.audits.stress.scores import Outputs, Predictions, Scorer, Scores, compared_tests
from shortcut_audit.audits.stress.validity import FailureReasons
from shortcut_audit.core.bootstrap import over_seeds, recentred
from shortcut_audit.core.metrics import Floats, kendall, pearson
from shortcut_audit.core.predictions import REAL_TARGET, SOURCE_TEST, VALIDATION
from shortcut_audit.core.seeds import seed_for
from shortcut_audit.core.summaries import Row, estimate, missing, summary_table
from shortcut_audit.generators.store import COUNTERFACTUAL, NULL_EDIT

KEYS = {"model": "str", "seed": "Int64", "shift": "str", "generator": "str", "test": "str"}
AGREEMENT_KEYS = dict.fromkeys(["shift", "generator", "test", "score"], "str")
# These columns identify one point at which a forecast is compared with the real change.
POINT = ["shift", "model", "seed", "metric"]
NO_CLASS_OR_THRESHOLD = (
    "a class has no test image in a domain, or the source has no validation image to set a "
    "threshold"
)
NO_LABEL = "this domain has no labelled test image"
# This keeps the calibration finite where the validation images are separable, or lack a class.
PENALTY = 0.05
# Any two points correlate perfectly.
MIN_POINTS = 3


def stress_results(
    scorer: Scorer, read: Predictions, perturbations: Iterable[str], generators: Iterable[str]
) -> Iterator[Row]:
    """Yields the replicates of each test's scores, and of their change from the test's control."""
    source, target = read(SOURCE_TEST), read(REAL_TARGET)
    baseline, real = scorer.scores(source), scorer.scores(target)
    n = len(source.labelled.samples)

    def paired(edited: Outputs, control: Outputs, before: Scores, **keys: str) -> Iterator[Row]:
        scores = scorer.scores(edited)
        yield from _rows(scores | changes(scores, before), n, **keys)
        yield from _rows({"flipped": scorer.flipped(control, edited)}, len(source.samples), **keys)

    yield from _rows(baseline, n, test=SOURCE_TEST)
    yield from _rows(real | changes(real, baseline), len(target.labelled.samples), test=REAL_TARGET)
    for name in generators:
        null, edited = read(NULL_EDIT, name), read(COUNTERFACTUAL, name)
        yield from paired(edited, null, scorer.scores(null), test=COUNTERFACTUAL, generator=name)
        yield from paired(null, source, baseline, test=NULL_EDIT, generator=name)
    calibrate = calibration(read(VALIDATION).labelled)
    on_target = scorer.expected(target, calibrate(target.probabilities))
    on_source = scorer.expected(source, calibrate(source.probabilities))
    yield from _rows(changes(on_target, on_source), len(target.samples), test="confidence")
    for test in perturbations:
        yield from paired(read(test), source, baseline, test=test)


def calibration(validation: Outputs) -> Callable[[Floats], Floats]:
    """Fits a temperature and class biases (Alexandari, Kundaje and Shrikumar, ICML 2020)."""
    classes = validation.probabilities.shape[1]
    identity, one_hot = np.r_[1, np.zeros(classes)], np.eye(classes)[validation.labels]
    logits = np.log(validation.probabilities.clip(min=1e-300))

    def loss(parameters: Floats) -> tuple[float, Floats]:
        """Also returns the gradient, since finite differences would need a pass for each class."""
        log_predicted = log_softmax(parameters[0] * logits + parameters[1:], axis=1)
        errors, offset = np.exp(log_predicted) - one_hot, parameters - identity
        gradient = 2 * PENALTY * offset + np.r_[(errors * logits).sum(), errors.sum(axis=0)]
        return PENALTY * offset @ offset - (log_predicted * one_hot).sum(), gradient

    scale, *biases = minimize(loss, identity, jac=True).x
    return lambda p: np.exp(log_softmax(scale * np.log(p.clip(min=1e-300)) + biases, axis=1))


def prevalence_results(
    scorer: Scorer, read: Predictions, generators: Iterable[str], drop: float
) -> Iterator[Row]:
    """Yields the scores with fewer positives or negatives, and their change from the control.

    The control keeps its prevalence.
    """
    classes = len(scorer.thresholds)
    # The later half of the classes is positive, as for grades of density.
    positive = np.arange(classes) >= classes / 2
    for test, generator in compared_tests(generators):
        outputs = read(test, generator)
        n = len(outputs.labelled.samples)
        before = scorer.scores(read(NULL_EDIT, generator) if generator else read(SOURCE_TEST))
        for name, dropped in {"fewer_positives": positive, "fewer_negatives": ~positive}.items():
            scores = scorer.thinned(np.where(dropped, 1 - drop, 1)).scores(outputs)
            keys = {"test": test, "generator": generator, "prevalence": name}
            yield from _rows(scores | changes(scores, before), n, **keys)


def flipped_images(scorer: Scorer, read: Predictions, generator: str) -> pd.DataFrame:
    """Lists the images whose decision flips. `swing` is the new class's gain in probability."""
    null, edited = read(NULL_EDIT, generator), read(COUNTERFACTUAL, generator)
    before, after = scorer.decided(null.probabilities), scorer.decided(edited.probabilities)
    swing = (edited.probabilities - null.probabilities)[np.arange(len(after)), after]
    table = null.samples[["sample_id", "label"]].assign(before=before, after=after, swing=swing)
    return table[before != after].assign(generator=generator)


def changes(scores: Scores, control: Scores) -> Scores:
    return {f"{metric}_change": scores[metric] - control[metric] for metric in scores}


def summary_of(results: pd.DataFrame, failure_reasons: FailureReasons, seed: int) -> pd.DataFrame:
    """Turns replicates into intervals. Rows without a seed hold the mean of a model's seeds."""
    keys = KEYS | {"unreliable": "str"} | ({"prevalence": "str"} if "prevalence" in results else {})
    rows = results.to_dict("records")
    group_keys = [key for key in (*keys, "metric") if key not in ("seed", "unreliable")]
    for _, seeds in results.groupby(group_keys, dropna=False, sort=False):
        if len(seeds) > 1:
            mean = over_seeds(list(seeds["replicates"]), seed_for(seed, seeds["model"].iloc[0]))
            rows.append(seeds.iloc[0].to_dict() | {"seed": None, "replicates": mean})
    for row in rows:
        replicates = row["replicates"].clip(-1 if row["metric"].endswith("_change") else 0, 1)
        undefined = NO_CLASS_OR_THRESHOLD if row["n"] else NO_LABEL
        row |= estimate(row["metric"], replicates, row["n"], undefined)
        if row["test"] == COUNTERFACTUAL:
            row["unreliable"] = failure_reasons.get((row["model"], row["generator"]))
    return summary_table(rows, keys)


def agreement(changes: pd.DataFrame) -> Iterator[Row]:
    """Compares each forecast with the real changes. Rows without a `shift` cover all shifts."""
    changes = changes[[np.isfinite(values[0]) for values in changes["replicates"]]]
    real = changes[changes["test"] == REAL_TARGET]
    no_change = real.assign(test="no_change", replicates=real["replicates"].map(np.zeros_like))
    forecasts = pd.concat([changes[~changes["test"].isin([REAL_TARGET, NULL_EDIT])], no_change])
    points = forecasts.merge(real[[*POINT, "replicates"]], on=POINT, suffixes=("", "_real"))
    tests = points.groupby(["generator", "test", "metric"], dropna=False, sort=False)
    for (generator, test, score), test_points in tests:
        for shift, rows in [(None, test_points), *test_points.groupby("shift", sort=False)]:
            keys = {"shift": shift, "generator": generator, "test": test, "score": score}
            predicted = np.column_stack(rows["replicates"].to_list())
            observed = np.column_stack(rows["replicates_real"].to_list())
            yield from (keys | row for row in _agreement_measures(predicted, observed))


def _agreement_measures(predicted: Floats, real: Floats) -> Iterator[Row]:
    """Scores one forecast. Both arrays are replicates x points.

    Noise in the real changes raises the error and lowers the correlations.
    """
    n, constant = real.shape[1], "the forecast or the real change is constant"
    yield estimate("mae", recentred(np.abs(predicted - real).mean(axis=1)).clip(min=0), n, "")
    if n < MIN_POINTS:
        for name in ("pearson", "kendall"):
            yield missing(name, n, "too few models and shifts")
        return
    r, tau = pearson(predicted, real, np.ones_like(real)), kendall(predicted, real)
    yield estimate("pearson", recentred(r).clip(-1, 1), n, constant)
    yield estimate("kendall", recentred(tau).clip(-1, 1), n, constant)


def _rows(scores: Scores, n: int, **keys: str | None) -> Iterator[Row]:
    for metric, replicates in scores.items():
        yield {"generator": None, **keys, "metric": metric, "n": n, "replicates": replicates}
