"""All measures of all generators, as rows of the summary."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from itertools import product

import numpy as np
import pandas as pd

from shortcut_audit.audits.counterfactuals.effectiveness import classifier_errors, effectiveness
from shortcut_audit.audits.counterfactuals.evidence import Evidence, joined_features
from shortcut_audit.audits.counterfactuals.minimality import latent_divergence
from shortcut_audit.core.summaries import Row
from shortcut_audit.data.config.graph import COMPOSITION, Intervention
from shortcut_audit.data.samples import examples_of, in_target
from shortcut_audit.generators.config import CYCLES
from shortcut_audit.generators.interventions import REFERENCE_IMAGES, reference_rows
from shortcut_audit.generators.store import COUNTERFACTUAL, Store, cycled, distances_l1
from shortcut_audit.generators.validity.realism import FEWEST_FOR_REALISM, Reference, realism_rows

KEYS = {
    "shift": "str",
    "generator": "str",
    "intervention": "str",
    "attribute": "str",
    "cycles": "Int64",
    "temperature": "float64",
}


def counterfactual_scores(
    evidence: Evidence, stores: Sequence[Store], temperatures: Mapping[str, float]
) -> Iterator[Row]:
    """Yields every row of the summary.

    `temperatures` lists the learned generators. Any other generator renders the ground truth.
    """

    def keys_of(store: Store) -> Row:
        return {"generator": store.generator, "temperature": temperatures.get(store.generator)}

    yield from classifier_errors(evidence)
    for store in (store for store in stores if store.intervention == COMPOSITION):
        yield from (keys_of(store) | row for row in _cycles(evidence, store, "composition"))
    for intervention in evidence.interventions:
        keys = {"shift": intervention.shift and intervention.key, "intervention": intervention.node}
        intervention_stores = [store for store in stores if store.intervention == intervention.key]
        truth = next(
            (store for store in intervention_stores if store.generator not in temperatures), None
        )
        for store in intervention_stores:
            rows = [
                *effectiveness(evidence, intervention, store),
                *_changes(evidence, store, truth),
                *_cycles(evidence, store, "reversibility"),
                _minimality(evidence, intervention, store),
            ]
            yield from (keys | keys_of(store) | row for row in rows)
        for scored_store, row in _realism(evidence, intervention, intervention_stores):
            yield keys | (keys_of(scored_store) if scored_store else {}) | row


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
    size = min(
        len(generated),
        REFERENCE_IMAGES,
        len(real if len(real) >= FEWEST_FOR_REALISM else generated),
    )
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
        reference_data = (
            evidence.real_features(sources, reference_index),
            evidence.groups(reference_index),
        )
        reference = Reference(*reference_data, weights / (weights.sum() or 1))
        for row in realism_rows(network, features, evidence.groups(rows), reference, evidence.seed):
            yield store, row


def _minimality(evidence: Evidence, intervention: Intervention, store: Store) -> Row:
    node, table, sources = intervention.node, store.table(), [evidence.latents]
    bins = partial(evidence.bins, node)
    pool = pd.Index.union(*reference_rows(evidence.samples, intervention))
    real, pool_bins = evidence.real_features(sources, pool), bins(evidence.values.loc[pool, node])
    members = {code: real[pool_bins == code] for code in set(pool_bins) - {-1}}
    scores = [
        latent_divergence(
            factual, counterfactual, members.get(old, real[:0]), members.get(new, real[:0])
        )
        for factual, counterfactual, old, new in zip(
            evidence.real_features(sources, table.index),
            joined_features(sources, store.key(COUNTERFACTUAL)),
            bins(table[f"factual_{node}"]),
            bins(table[f"counterfactual_{node}"]),
            strict=True,
        )
    ]
    return evidence.mean("cld", table.index, scores, "no training image has these values")
