"""The steps that show the real images and all generated ones to a network."""

from collections.abc import Sequence
from pathlib import Path
from typing import Literal

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from shortcut_audit.core.predictions import predictions_table
from shortcut_audit.core.settings import Device
from shortcut_audit.core.storage import Arrays, Lazy
from shortcut_audit.data.conditions import Condition
from shortcut_audit.data.config.graph import Intervention, Node
from shortcut_audit.data.variables import values_of, variables_of
from shortcut_audit.generators.conditions import evaluation_conditions, stored_condition
from shortcut_audit.generators.learned import posterior_of
from shortcut_audit.generators.store import Store
from shortcut_audit.models.devices import resolve_device
from shortcut_audit.models.loading import load_classifier
from shortcut_audit.models.perceptual import embedder, lpips
from shortcut_audit.models.perceptual_config import Features
from shortcut_audit.models.prediction import Inference, features_of, outputs_of, predict


def classify_attribute(
    name: str,
    node: Node,
    interventions: list[Intervention],
    split: str,
    device: Device,
    checkpoint: Path,
    samples: pd.DataFrame,
    images: NDArray[np.uint8],
    originals: NDArray[np.uint8],
    stores: Sequence[Store],
) -> Inference:
    """Runs one node's attribute classifier."""
    classifier, graph = load_classifier(checkpoint).to(resolve_device(device)), {name: node}
    labels = variables_of(samples, graph)[name].labels(values_of(samples, graph)[name])
    shown = dict(evaluation_conditions(samples, interventions, split, stores, images, originals))

    def predictions(key: str) -> pd.DataFrame:
        rows = samples.loc[shown[key].rows].assign(label=labels)
        return predictions_table(rows, predict(classifier, shown[key]))

    features = Lazy.of(lambda key: features_of(classifier, shown[key]).numpy(), shown)
    return Inference(Lazy.of(predictions, shown), features)


def embed(
    network: Features | Literal["inception", "minimality"],
    interventions: list[Intervention],
    split: str,
    device: Device,
    weights: Path,
    samples: pd.DataFrame,
    images: NDArray[np.uint8],
    originals: NDArray[np.uint8],
    stores: Sequence[Store],
) -> Arrays:
    """Turns the images into one network's features."""
    place = resolve_device(device)
    if network == "minimality":
        encoder = posterior_of(weights, place)
    else:
        encoder = embedder(network, weights, images.shape, place)
    shown = dict(evaluation_conditions(samples, interventions, split, stores, images, originals))
    return Lazy.of(lambda key: outputs_of(encoder, place, shown[key]).numpy(), shown)


def measure_lpips(
    device: Device, weights: Path, images: NDArray[np.uint8], stores: Sequence[Store]
) -> Arrays:
    """Measures the perceptual distance of each generated image from its original."""
    place = resolve_device(device)
    network, distances = lpips(weights, place), {}
    for store in stores:
        for name in store.names:
            generated = stored_condition(store, name, images, images)
            measured = outputs_of(network, place, generated, Condition(images, generated.rows))
            distances[store.key(name)] = measured.numpy()
    return distances
