"""Metrics for each explanation, after Vaeth et al. (2023). An undefined metric is NaN."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from shortcut_audit.audits.explanations.audit import ClassifierKey
from shortcut_audit.audits.explanations.cases import ORIGINALS
from shortcut_audit.core.metrics import Floats, decisions
from shortcut_audit.core.predictions import probabilities_in
from shortcut_audit.core.storage import Arrays, PredictionTables

# The paper reports the Minkowski distances of these orders.
ORDERS = {"l1": 1, "l1.5": 1.5, "l2": 2}
# Converts grey levels to the published scale of -1 to 1.
SCALE = 2 / 255
# Blocks of this many pixels bound the memory of the changes, which are floats.
VALUES_PER_BLOCK = 4_000_000
# The oracles' features, side by side, count as one network of this name.
ORACLES = "oracles"


@dataclass(frozen=True)
class NetworkOutputs:
    """The explanations, with the networks' predictions and features for them."""

    samples: pd.DataFrame
    cases: pd.DataFrame
    # These have a row for each image that is explained. Without a marker, there are no masks.
    originals: NDArray[np.uint8]
    marker_masks: NDArray[np.bool_]
    # This has a row for each sample, or none if the study has no anatomy.
    anatomy: NDArray[np.uint8]
    # The keys are runs. Each array has a row for each case.
    generated: Mapping[str, NDArray[np.uint8]]
    # The keys join a classifier's key and a run, as in `wide.p0/originals`.
    predictions: PredictionTables
    oracle_features: Arrays
    # The keys are the names of pretrained networks.
    features: Mapping[str, Arrays] = field(default_factory=dict)
    distances: Mapping[str, Arrays] = field(default_factory=dict)

    @cached_property
    def masks(self) -> Arrays:
        masks = dict[str, NDArray[Any]](marker=self.marker_masks) if len(self.marker_masks) else {}
        if len(self.anatomy):
            masks["anatomy"] = self.anatomy[self.cases["row"].unique(), 0] / np.float32(255)
        return masks

    def probabilities(self, classifier: ClassifierKey, name: str) -> Floats:
        return probabilities_in(self.predictions[f"{classifier.key}/{name}"], self.cases, "case")

    def embeddings(self, oracles: Sequence[ClassifierKey], name: str) -> dict[str, Floats]:
        oracle_features = [self.oracle_features[f"{oracle.key}/{name}"] for oracle in oracles]
        others = {network: runs[name].astype(np.float64) for network, runs in self.features.items()}
        return {ORACLES: np.hstack(oracle_features, dtype=np.float64), **others}


def subject_measures(cases: pd.DataFrame, probabilities: Floats) -> pd.DataFrame:
    y_pred, rows = decisions(probabilities), np.arange(len(cases))
    source, target = (cases[key].to_numpy(np.intp) for key in ("label", "target_label"))
    columns = {
        "ta": y_pred == target,
        "oa": y_pred == source,
        "target_confidence": probabilities[rows, target],
        "source_confidence": probabilities[rows, source],
    }
    return pd.DataFrame(columns, dtype=float)


def oracle_measures(cases: pd.DataFrame, subject: Floats, oracle: Floats) -> pd.DataFrame:
    """`confirmed` counts only the explanations that moved the subject to the target."""
    subject_pred, oracle_pred = decisions(subject), decisions(oracle)
    target = cases["target_label"].to_numpy()
    columns = {
        "os": oracle_pred == subject_pred,
        "ota": oracle_pred == target,
        "confirmed": np.where(subject_pred == target, oracle_pred == target, np.nan),
    }
    return pd.DataFrame(columns, dtype=float)


def changes(
    cases: pd.DataFrame, originals: NDArray[np.uint8], generated: NDArray[np.uint8]
) -> Iterator[tuple[pd.DataFrame, Floats]]:
    """Yields blocks of cases with their pixel changes. An image's draws stay in one block."""
    draws = cases["draw"].max() + 1
    size = draws * max(1, VALUES_PER_BLOCK // (draws * generated[0].size))
    for start in range(0, len(cases), size):
        block = cases.iloc[start : start + size]
        change = generated[start : start + size] - originals[block["image"]].astype(float)
        yield block, SCALE * change


def pixel_measures(
    cases: pd.DataFrame, originals: NDArray[np.uint8], generated: NDArray[np.uint8], masks: Arrays
) -> pd.DataFrame:
    parts = []
    for block, change in changes(cases, originals, generated):
        flat, amount = change.reshape(len(block), -1), np.abs(change).sum(axis=1)
        columns = {name: np.linalg.norm(flat, order, axis=1) for name, order in ORDERS.items()}
        columns["diversity"] = flat.shape[1] * between_draws(block, flat)
        for name, all_masks in masks.items():
            mask = all_masks[block["image"]]
            area = np.where(mask.any(axis=(1, 2)), mask.mean(axis=(1, 2)), np.nan)
            with np.errstate(invalid="ignore"):
                share = (amount * mask).sum(axis=(1, 2)) / columns["l1"]
            columns |= {f"{name}_share": np.where(area > 0, share, np.nan), f"{name}_area": area}
        parts.append(pd.DataFrame(columns))
    return pd.concat(parts, ignore_index=True)


def perceived_measures(
    outputs: NetworkOutputs, oracles: Sequence[ClassifierKey], run: str
) -> pd.DataFrame:
    """Measures how far explanations are from their originals and each other, in feature space."""
    before, columns = outputs.embeddings(oracles, ORIGINALS), dict[str, Any]()
    for network, after in outputs.embeddings(oracles, run).items():
        columns[f"embedding_{network}"] = np.abs(after - before[network]).mean(axis=1)
        columns[f"diversity_embedding_{network}"] = between_draws(outputs.cases, after)
    for name, runs in outputs.distances.items():
        columns[name], columns[f"diversity_{name}"] = runs[run]
    return pd.DataFrame(columns, dtype=float)


def between_draws(cases: pd.DataFrame, vectors: Floats) -> Floats:
    """Returns the mean absolute difference between the draws for one image and target."""
    pairs = draw_pairs(cases)
    return for_each_draw(cases, [np.abs(vectors[a] - vectors[b]).mean(axis=1) for a, b in pairs])


def draw_pairs(cases: pd.DataFrame) -> list[tuple[NDArray[np.intp], NDArray[np.intp]]]:
    """Returns, for each pair of draws, the positions of the two draws' cases."""
    positions = np.arange(len(cases)).reshape(-1, cases["draw"].max() + 1)
    return list(combinations(positions.T, 2))


def for_each_draw(cases: pd.DataFrame, distances: Sequence[Any]) -> Floats:
    """Averages a distance over `draw_pairs`, and repeats the mean for each draw."""
    if not distances:
        return np.full(len(cases), np.nan)
    return np.mean(distances, axis=0).repeat(cases["draw"].max() + 1)
