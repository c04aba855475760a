"""A number for each explanation, after Vaeth et al. (2023). NaN where it is undefined."""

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
# From grey levels to the published scale of -1 to 1.
SCALE = 2 / 255
VALUES_PER_BLOCK = 4_000_000


def subject_measures(cases: pd.DataFrame, probabilities: Floats) -> pd.DataFrame:
    said, rows = decisions(probabilities), np.arange(len(cases))
    source, target = (cases[key].to_numpy(np.intp) for key in ("label", "target_label"))
    columns = {
        "ta": said == target,
        "oa": said == source,
        "target_confidence": probabilities[rows, target],
        "source_confidence": probabilities[rows, source],
    }
    return pd.DataFrame(columns, dtype=float)


def oracle_measures(cases: pd.DataFrame, subject: Floats, oracle: Floats) -> pd.DataFrame:
    """`confirmed` counts only the explanations that moved the subject to the target."""
    said, seen, target = decisions(subject), decisions(oracle), cases["target_label"].to_numpy()
    columns = {
        "os": seen == said,
        "ota": seen == target,
        "confirmed": np.where(said == target, seen == target, np.nan),
    }
    return pd.DataFrame(columns, dtype=float)


def changes(
    cases: pd.DataFrame, originals: NDArray[np.uint8], generated: NDArray[np.uint8]
) -> Iterator[tuple[pd.DataFrame, Floats]]:
    """Cases with their explanations' differences, in blocks that keep an image's draws together."""
    draws = cases["draw"].max() + 1
    size = draws * max(1, VALUES_PER_BLOCK // (draws * generated[0].size))
    for start in range(0, len(cases), size):
        own = cases.iloc[start : start + size]
        yield own, SCALE * (generated[start : start + size] - originals[own["image"]].astype(float))


def pixel_measures(
    cases: pd.DataFrame,
    originals: NDArray[np.uint8],
    generated: NDArray[np.uint8],
    masks: Mapping[str, NDArray[np.bool_ | np.float32]],
) -> pd.DataFrame:
    parts = []
    for own, change in changes(cases, originals, generated):
        flat, amount = change.reshape(len(own), -1), np.abs(change).sum(axis=1)
        columns = {name: np.linalg.norm(flat, order, axis=1) for name, order in ORDERS.items()}
        columns["diversity"] = flat.shape[1] * between_draws(own, flat)
        for name, all_masks in masks.items():
            mask = all_masks[own["image"]]
            area = np.where(mask.any(axis=(1, 2)), mask.mean(axis=(1, 2)), np.nan)
            with np.errstate(invalid="ignore"):
                share = (amount * mask).sum(axis=(1, 2)) / columns["l1"]
            columns |= {f"{name}_share": np.where(area > 0, share, np.nan), f"{name}_area": area}
        parts.append(pd.DataFrame(columns))
    return pd.concat(parts, ignore_index=True)


def perceived_measures(
    evidence: Evidence, oracles: Sequence[ClassifierKey], run: str
) -> pd.DataFrame:
    """How far explanations are from their originals and from each other, as networks see it."""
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
    """For each two draws, the positions of their cases."""
    positions = np.arange(len(cases)).reshape(-1, cases["draw"].max() + 1)
    return list(combinations(positions.T, 2))


def for_each_draw(cases: pd.DataFrame, distances: Sequence[Any]) -> Floats:
    """The mean of a distance over `draw_pairs`, for every case."""
    if not distances:
        return np.full(len(cases), np.nan)
    return np.mean(distances, axis=0).repeat(cases["draw"].max() + 1)
