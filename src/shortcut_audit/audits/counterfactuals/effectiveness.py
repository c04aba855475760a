"""Measures whether an image shows the attributes that the causal model says it has."""

from collections.abc import Iterable, Iterator

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from shortcut_audit.audits.counterfactuals.evidence import Evidence
from shortcut_audit.core.summaries import Row, estimate
from shortcut_audit.data.config.graph import Intervention
from shortcut_audit.data.config.shifts import Shift
from shortcut_audit.data.samples import attribute, in_target, spelled_as_in
from shortcut_audit.data.variables import intensity
from shortcut_audit.generators.interventions import REAL
from shortcut_audit.generators.store import COUNTERFACTUAL, NULL_EDIT, Store


def classifier_errors(evidence: Evidence) -> Iterator[Row]:
    """Scores the attribute classifiers on real images.

    A generator's error cannot be told apart from the error of the classifier that measures it.
    """
    rows = evidence.held_out
    for node in evidence.graph:
        y_pred = _predicted(evidence, node, REAL, rows, (evidence.images[row] for row in rows))
        for row in _agreement(evidence, node, y_pred, evidence.values.loc[rows, node]):
            yield row | {"attribute": node, "metric": f"judge_{row['metric']}"}


def effectiveness(evidence: Evidence, intervention: Intervention, store: Store) -> Iterator[Row]:
    table, key = store.table(), store.key(COUNTERFACTUAL)
    for node, variable in evidence.variables.items():
        before, after = table[f"factual_{node}"], table[f"counterfactual_{node}"]
        if intervention.shift and node == intervention.node:
            rows = list(_taken_for_target(evidence, node, intervention.shift, store))
        else:
            y_pred = _predicted(evidence, node, key, table.index, store.images(COUNTERFACTUAL))
            rows = list(_agreement(evidence, node, y_pred, after))
        if variable.levels and node != intervention.node:
            rows += _drift(evidence, node, key, before[before == after])
        yield from (row | {"attribute": node} for row in rows)


def _predicted(
    evidence: Evidence, node: str, key: str, rows: pd.Index, images: Iterable[NDArray[np.uint8]]
) -> pd.Series:
    if evidence.graph[node].measure == "intensity":
        return pd.Series(map(intensity, images), rows)
    probabilities = evidence.probabilities(node, key, rows)
    return pd.Series(evidence.variables[node].reading(probabilities), rows)


def _agreement(
    evidence: Evidence, node: str, y_pred: pd.Series, y_true: pd.Series
) -> Iterator[Row]:
    y_true, kind = y_true.dropna(), evidence.graph[node].kind
    rows, y_pred = y_true.index, y_pred[y_true.index]
    if kind == "continuous":
        yield evidence.mean("mae", rows, (y_pred - y_true).abs())
        return
    yield evidence.mean("accuracy", rows, y_pred == y_true)
    if kind == "binary":
        positive = evidence.variables[node].levels[-1]
        predicted, actual = y_pred == positive, y_true == positive
        counted = np.c_[predicted & actual, predicted, actual]
        shares = evidence.bootstrap(rows).mean(counted, np.arange(len(rows)))
        with np.errstate(invalid="ignore"):
            f1 = 2 * shares[:, 0] / (shares[:, 1] + shares[:, 2])
        yield estimate("f1", f1, len(rows), "no image is positive, or is predicted to be")


def _drift(evidence: Evidence, node: str, key: str, kept: pd.Series) -> Iterator[Row]:
    """Measures how the classifier's prediction moves where the attribute should stay unchanged."""
    labels = evidence.variables[node].labels(kept).dropna()
    before, after = (evidence.probabilities(node, name, labels.index) for name in (REAL, key))
    gains = (after - before)[np.arange(len(labels)), labels.to_numpy(np.intp)]
    yield evidence.mean("unchanged", labels.index, before.argmax(axis=1) == after.argmax(axis=1))
    yield evidence.mean("amplification", labels.index, gains)


def _taken_for_target(evidence: Evidence, node: str, shift: Shift, store: Store) -> Iterator[Row]:
    samples, levels, edited = evidence.samples, evidence.variables[node].levels, store.table().index
    source, target = (
        np.isin(levels, spelled_as_in(attribute(samples, shift.attribute), values))
        for values in (shift.source, shift.target)
    )
    image_sets = {
        "accuracy": (store.key(COUNTERFACTUAL), edited),
        "accuracy_null_edit": (store.key(NULL_EDIT), edited),
        "accuracy_real": (REAL, evidence.held_out[in_target(samples, shift)[evidence.held_out]]),
    }
    for metric, (key, rows) in image_sets.items():
        # Probabilities are averaged, so that a domain does not gain from having more values.
        probabilities = evidence.probabilities(node, key, rows)
        source_score = probabilities[:, source].mean(axis=1)
        target_score = probabilities[:, target].mean(axis=1)
        other_score = probabilities[:, ~source & ~target].max(axis=1, initial=0)
        taken = target_score >= np.maximum(source_score, other_score)
        yield evidence.mean(metric, rows, taken, "this domain has no held-out image")
