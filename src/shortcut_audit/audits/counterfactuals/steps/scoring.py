"""The step that summarises how well each generator's counterfactuals hold up."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import product

import numpy as np
import pandas as pd

from shortcut_audit.audits.counterfactuals.effectiveness import classifier_errors, effectiveness
from shortcut_audit.audits.counterfactuals.evidence import Evidence, joined_features
from shortcut_audit.audits.counterfactuals.minimality import minimality
from shortcut_audit.core.summaries import Row, summary_table
from shortcut_audit.data.config.graph import COMPOSITION, Intervention
from shortcut_audit.data.samples import examples_of, in_target
from shortcut_audit.generators.config import CYCLES
from shortcut_audit.generators.interventions import REFERENCE_IMAGES, reference_rows
from shortcut_audit.generators.realism import FEWEST_FOR_REALISM, Reference, realism_rows
from shortcut_audit.generators.store import COUNTERFACTUAL, Store, cycled, distances_l1

KEYS = dict.fromkeys(["shift", "generator", "intervention", "attribute"], "str")
KEYS |= {"cycles": "Int64", "temperature": "float64"}


def score_counterfactuals(
    evidence: Evidence, stores: Sequence[Store], temperatures: Mapping[str, float]
) -> pd.DataFrame:
    """`temperatures` lists the learned generators. Any other generator renders the ground truth."""

    def keys_of(store: Store) -> Row:
        return {"generator": store.generator, "temperature": temperatures.get(store.generator)}

    rows = list(classifier_errors(evidence))
    for store in (store for store in stores if store.intervention == COMPOSITION):
        rows += (keys_of(store) | row for row in _cycles(evidence, store, "composition"))
    for intervention in evidence.interventions:
        keys = {"shift": intervention.shift and intervention.key, "intervention": intervention.node}
        own_stores = [store for store in stores if store.intervention == intervention.key]
        truth = next((store for store in own_stores if store.generator not in temperatures), None)
        for store in own_stores:
            measures = [
                *effectiveness(evidence, intervention, store),
                *_changes(evidence, store, truth),
                *_cycles(evidence, store, "reversibility"),
                minimality(evidence, intervention, store),
            ]
            rows += (keys | keys_of(store) | row for row in measures)
        for scored, row in _realism(evidence, intervention, own_stores):
            rows.append(keys | (keys_of(scored) if scored else {}) | row)
    return summary_table(rows, KEYS)


def _changes(evidence: Evidence, store: Store, truth: Store | None) -> Iterator[Row]:
    table = store.table()
    yield evidence.mean("change_l1", table.index, table["change_l1"])
    yield from _perceived(evidence, store, COUNTERFACTUAL, "change")
    if truth and truth != store:
        errors = distances_l1(store.images(COUNTERFACTUAL), iter(truth.images(COUNTERFACTUAL)))
        yield evidence.mean("truth_l1", table.index, errors)


def _cycles(evidence: Evidence, store: Store, measure: str) -> Iterator[Row]:
    for count in (count for count in CYCLES if cycled(count) in store.names):
        table = store.table(cycled(count))
        pixels = evidence.mean(f"{measure}_l1", table.index, table[f"l1_{count}"])
        for row in (pixels, *_perceived(evidence, store, cycled(count), measure)):
            yield row | {"cycles": count}


def _perceived(evidence: Evidence, store: Store, name: str, measure: str) -> Iterator[Row]:
    """Measures how far the images are from their originals, in the features of networks."""
    rows, key = store.table(name).index, store.key(name)
    for network, sources in evidence.features.items():
        gaps = joined_features(sources, key) - evidence.real_features(sources, rows)
        yield evidence.mean(f"{measure}_embedding_{network}", rows, np.abs(gaps).mean(axis=1))
    for distance, measured in evidence.distances.items():
        yield evidence.mean(f"{measure}_{distance}", rows, measured[key])


def _realism(
    evidence: Evidence, intervention: Intervention, stores: Sequence[Store]
) -> Iterator[tuple[Store | None, Row]]:
    """Scores each store and equally many real images, since FID falls with the sample size."""
    samples, generated, real = evidence.samples, stores[0].table(), evidence.held_out
    if intervention.shift:
        real = real[in_target(samples, intervention.shift)[real]]
    most = len(real) if len(real) >= FEWEST_FOR_REALISM else len(generated)
    size = min(len(generated), REFERENCE_IMAGES, most)
    shown, real = (examples_of(samples.loc[rows], size).index for rows in (generated.index, real))
    node, (_, reference_index) = intervention.node, reference_rows(samples, intervention)
    # Against an unweighted reference, doing nothing would beat setting a rare value.
    bins = evidence.bins(node, evidence.values.loc[reference_index, node])
    wanted = evidence.bins(node, generated[f"counterfactual_{node}"]).value_counts()
    matched = (bins.map(wanted) / bins.map(bins.value_counts())).fillna(0).to_numpy(np.float64)
    for (network, sources), store in product(evidence.features.items(), [*stores, None]):
        if store:
            rows, weights = shown, matched
            features = joined_features(sources, store.key(COUNTERFACTUAL))
            features = features[generated.index.get_indexer(shown)]
        else:
            rows, weights = real, np.ones(len(reference_index))
            features = evidence.real_features(sources, real)
        reference = Reference(
            evidence.real_features(sources, reference_index),
            evidence.groups(reference_index),
            weights / (weights.sum() or 1),
        )
        for row in realism_rows(network, features, evidence.groups(rows), reference, evidence.seed):
            yield store, row
