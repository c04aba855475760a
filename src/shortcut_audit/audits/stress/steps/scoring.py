"""The steps of the stress test that turn predictions into tables."""

from collections.abc import Sequence
from functools import partial

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from shortcut_audit.audits.stress.features import (
    REALISM_KEYS,
    Embedding,
    closed_distances,
    principal_components,
)
from shortcut_audit.audits.stress.forecasts import (
    AGREEMENT_KEYS,
    agreement,
    flipped_images,
    prevalence_results,
    stress_results,
    summary_of,
)
from shortcut_audit.audits.stress.scores import Resampling, Scorer, compared_tests, predictions_of
from shortcut_audit.audits.stress.validity import (
    CHECK_KEYS,
    check_attributes,
    check_composition,
    check_label,
    failure_reasons_by_model,
)
from shortcut_audit.core.predictions import REAL_TARGET, SOURCE_TEST, VALIDATION, stressed_name
from shortcut_audit.core.settings import Settings
from shortcut_audit.core.storage import Arrays, Frames, PredictionTables
from shortcut_audit.core.summaries import Row, summary_table
from shortcut_audit.core.wording import where
from shortcut_audit.data.config.graph import Graph
from shortcut_audit.data.config.shifts import Shift
from shortcut_audit.data.domains import embedded, stressed_rows, target_is_labelled
from shortcut_audit.data.samples import class_names
from shortcut_audit.data.variables import values_of
from shortcut_audit.generators.store import COUNTERFACTUAL, NULL_EDIT, Store, distances_l1
from shortcut_audit.generators.validity import artefact_checks, effectiveness


class ForecastSettings(Settings):
    generators: list[str]
    perturbations: list[str]
    fpr: float
    prevalence_drop: float
    # The threshold of each model that declares one.
    thresholds: dict[str, float]
    seed: int


def check_generators(
    shift: Shift,
    graph: Graph,
    seed: int,
    samples: pd.DataFrame,
    images: NDArray[np.uint8],
    stores: Sequence[Store],
    quality: pd.DataFrame,
    predictions: PredictionTables,
    artefacts: pd.DataFrame,
) -> pd.DataFrame:
    """Decides whether each generator's counterfactuals may stand in for a shift's target."""
    read, resampling = predictions_of(predictions, samples, shift), Resampling.of(samples, seed)
    source, target = read(SOURCE_TEST), read(REAL_TARGET)
    values = values_of(samples, graph)[samples["split"] == "test"]
    knows_target = target_is_labelled(samples, shift)
    real_artefacts = artefacts[artefacts["generator"].isna()]
    mean = partial(resampling.mean, samples=source.samples)
    rows = []
    for store in stores:
        name, originals = store.generator, (images[row] for row in store.rows())
        own_quality = where(quality, shift=shift.key, generator=name)
        null_edit_errors = distances_l1(store.images(NULL_EDIT), originals)
        checks = [
            effectiveness(own_quality),
            check_composition(resampling, source.samples, null_edit_errors),
            *check_label(resampling, source, read(COUNTERFACTUAL, name), target, knows_target),
            *check_attributes(own_quality, quality, values),
            *artefact_checks(where(artefacts, generator=name), real_artefacts, mean),
        ]
        rows += [row | {"shift": shift.key, "generator": name} for row in checks]
    return summary_table(rows, CHECK_KEYS)


def compare_features(
    shift: Shift,
    runs: list[Row],
    generators: list[str],
    seed: int,
    samples: pd.DataFrame,
    features: Sequence[Arrays],
) -> Frames:
    """Places a shift's real and generated images in the features of each model and seed."""
    domains, resampling = stressed_rows(samples, shift), Resampling.of(samples, seed)
    rows, components = [], []
    for run, arrays in zip(runs, features, strict=True):
        keys, embeddings = run | {"shift": shift.key}, {}
        for test, generator in compared_tests(generators):
            shown = embedded(domains.get(test, domains[SOURCE_TEST]))
            values = np.array(arrays[stressed_name(test, generator)], np.float64)
            embeddings[test, generator] = Embedding(shown, values)
        rows += [keys | row for row in closed_distances(resampling, embeddings)]
        components.append(principal_components(embeddings).assign(**keys))
    return {"realism": summary_table(rows, REALISM_KEYS), "components": pd.concat(components)}


def score_stress(
    shift: Shift,
    runs: list[Row],
    settings: ForecastSettings,
    samples: pd.DataFrame,
    checks: pd.DataFrame,
    realism: pd.DataFrame,
    predictions: Sequence[PredictionTables],
) -> Frames:
    """Scores each model and seed under every test of one shift."""
    resampling, generators, parts = Resampling.of(samples, settings.seed), settings.generators, []
    for run, prediction_tables in zip(runs, predictions, strict=True):
        read = predictions_of(prediction_tables, samples, shift)
        scorer = Scorer.of(resampling, read(SOURCE_TEST), read(VALIDATION), settings.fpr)
        if run["model"] in settings.thresholds:
            scorer = scorer.at(settings.thresholds[run["model"]])
        tables = (
            pd.DataFrame(stress_results(scorer, read, settings.perturbations, generators)),
            pd.DataFrame(prevalence_results(scorer, read, generators, settings.prevalence_drop)),
            pd.DataFrame({"class_name": class_names(samples), "threshold": scorer.thresholds}),
            pd.concat(flipped_images(scorer, read, generator) for generator in generators),
        )
        parts.append([table.assign(**run, shift=shift.key) for table in tables])
    results, prevalence, thresholds, flips = map(pd.concat, zip(*parts, strict=True))
    failure_reasons = failure_reasons_by_model(checks, realism)
    return {
        "summary": summary_of(results, failure_reasons, settings.seed),
        "prevalence": summary_of(prevalence, failure_reasons, settings.seed),
        "thresholds": thresholds,
        "flips": flips,
        "changes": results[results["metric"].str.endswith("_change")],
    }


def compare_forecasts(changes: pd.DataFrame) -> pd.DataFrame:
    """Compares every forecast with the real change, over all models and shifts."""
    return summary_table(agreement(changes), AGREEMENT_KEYS)
