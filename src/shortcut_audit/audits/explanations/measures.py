"""Metrics for each explanation, after Vaeth et al. (2023). An undefined metric is NaN."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from shortcut_audit.audits.explanations.cases import ORIGINALS
from shortcut_audit.audits.explanations.evidence import Evidence
from shortcut_audit.audits.explanations.runs import ClassifierKey
from shortcut_audit.core.metrics import decisions

Floats = NDArray[np.float64]
ORDERS = {"l1": 1, "l1.5": 1.5, "l2": 2}
# Converts grey levels to the published scale of -1 to 1.
SCALE = 2 / 255
VALUES_PER_BLOCK = 4_000_000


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
    subject_pred, oracle_pred, target = (
        decisions(subject),
        decisions(oracle),
        cases["target_label"].to_numpy(),
    )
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
        yield (
            block,
            SCALE * (generated[start : start + size] - originals[block["image"]].astype(float)),
        )


def pixel_measures(
    cases: pd.DataFrame,
    originals: NDArray[np.uint8],
    generated: NDArray[np.uint8],
    masks: Mapping[str, NDArray[np.bool_ | np.float32]],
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
    evidence: Evidence, oracles: Sequence[ClassifierKey], run: str
) -> pd.DataFrame:
    """Measures how far explanations are from their originals and each other, in feature space."""
    before, columns = evidence.embeddings(oracles, ORIGINALS), dict[str, Any]()
    for network, after in evidence.embeddings(oracles, run).items():
        columns[f"embedding_{network}"] = np.abs(after - before[network]).mean(axis=1)
        columns[f"diversity_embedding_{network}"] = between_draws(evidence.cases, after)
    for name, runs in evidence.distances.items():
        columns[name], columns[f"diversity_{name}"] = runs[run]
    return pd.DataFrame(columns, dtype=float)


def between_draws(cases: pd.DataFrame, vectors: Floats) -> Floats:
    """The mean absolute difference over all pairs of draws that share an image and a target."""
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
