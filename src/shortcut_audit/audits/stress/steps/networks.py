"""The steps of the stress test that need torch."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import product, starmap
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from shortcut_audit.audits.stress.scores import compared_tests
from shortcut_audit.core.predictions import (
    REAL_TARGET,
    SOURCE,
    SOURCE_TEST,
    TARGET,
    predictions_table,
    stressed_name,
)
from shortcut_audit.core.settings import Device
from shortcut_audit.core.storage import Lazy
from shortcut_audit.data.cohort import NO_PIXELS
from shortcut_audit.data.conditions import Condition
from shortcut_audit.data.config.shifts import Shift
from shortcut_audit.data.domains import embedded, stressed_rows, target_is_labelled
from shortcut_audit.data.samples import class_names, in_source, in_target
from shortcut_audit.edits.config import EditSpec
from shortcut_audit.edits.masks import Masks
from shortcut_audit.edits.perturbations import edits_of
from shortcut_audit.generators.artefacts import anomaly_scores, reference_patches
from shortcut_audit.generators.conditions import stored_condition
from shortcut_audit.generators.store import COUNTERFACTUAL, TESTS, Store
from shortcut_audit.models.config import ModelConfig
from shortcut_audit.models.devices import resolve_device
from shortcut_audit.models.loading import load_classifier
from shortcut_audit.models.prediction import Inference, features_of, predict
from shortcut_audit.models.torch_classifier import save_classifier
from shortcut_audit.models.training import train_across


def train_label_classifier(
    shift: Shift,
    config: ModelConfig,
    seed: int,
    device: Device,
    samples: pd.DataFrame,
    images: NDArray[np.uint8],
    checkpoint: Path,
    weights: Path | None = None,
) -> pd.DataFrame:
    """Trains the network that checks whether counterfactuals keep their label.

    It sees the source domain, and the target domain too if the target has labels.
    """
    target, classes, place = in_target(samples, shift), class_names(samples), resolve_device(device)
    rows = samples[in_source(samples, shift) | (target & target_is_labelled(samples, shift))]
    classifier, history = train_across(rows, target, classes, images, config, seed, place, weights)
    save_classifier(classifier, checkpoint)
    return history


def predict_stress(
    shift: Shift,
    perturbations: dict[str, EditSpec],
    seed: int,
    device: Device,
    checkpoint: Path,
    samples: pd.DataFrame,
    images: NDArray[np.uint8],
    originals: NDArray[np.uint8],
    stores: Sequence[Store],
    masks: NDArray[np.uint8] = NO_PIXELS,
) -> Inference:
    """Scores a shift's images: the source as it is and under every edit, and the real target."""
    classifier = load_classifier(checkpoint).to(resolve_device(device))
    domains = stressed_rows(samples, shift)
    conditions = {name: Condition(images, rows.index.to_numpy()) for name, rows in domains.items()}
    for store, test in product(stores, TESTS):
        stored = stored_condition(store, test, images, originals, classifier.zooms)
        conditions[stressed_name(test, store.generator)] = stored
    for name, edit in edits_of(perturbations, seed, Masks(masks, classifier.zooms)).items():
        conditions[name] = Condition(images, conditions[SOURCE_TEST].rows, edit)

    def predictions(name: str) -> pd.DataFrame:
        rows, domain = samples.loc[conditions[name].rows], TARGET if name == REAL_TARGET else SOURCE
        return predictions_table(rows, predict(classifier, conditions[name]), domain)

    def features(name: str) -> NDArray[np.float32]:
        rows = embedded(samples.loc[conditions[name].rows]).index.to_numpy()
        return features_of(classifier, replace(conditions[name], rows=rows)).numpy()

    compared = starmap(stressed_name, compared_tests(store.generator for store in stores))
    return Inference(Lazy.of(predictions, conditions), Lazy.of(features, compared))


def find_artefacts(
    shift: Shift,
    seed: int,
    device: Device,
    samples: pd.DataFrame,
    images: NDArray[np.uint8],
    stores: Sequence[Store],
) -> pd.DataFrame:
    """Scores each counterfactual of a shift, and the target's held-out images, for artefacts."""
    target = samples[in_target(samples, shift)]
    trained, held_out = target[target["split"] == "train"], target[target["split"] != "train"]
    reference = reference_patches(images, trained.index.to_numpy(), seed, resolve_device(device))
    tables = []
    for store in stores:
        places = anomaly_scores(images, store.rows(), reference, store.images(COUNTERFACTUAL))
        tables.append(places.assign(generator=store.generator))
    tables.append(anomaly_scores(images, embedded(held_out).index.to_numpy(), reference))
    return pd.concat(tables).assign(sample_id=samples["sample_id"], shift=shift.key)
