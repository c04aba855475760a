"""Measures energy: the mean of a heat map inside a region, over its mean in the whole image."""

import math

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from shortcut_audit.audits.shortcut.scores import Score, Scores
from shortcut_audit.core.bootstrap import Bootstrap
from shortcut_audit.data.samples import labels_of

Maps = NDArray[np.float32]
# The published regions, as shares of the side: top, bottom, left, right.
TOP_CORNERS = ((0, 0.22, 0, 0.22), (0, 0.22, 0.78, 1))
# The published stand-in for the body, where no mask outlines it.
CENTRE = (0.2, 0.85, 0.15, 0.85)
EMPTY = "a trained model has only empty maps"


def heat_maps(maps: Maps, size: int) -> Maps:
    """Scales each map from 0 to 1 and enlarges it bilinearly. A map without contrast is NaN.

    This puts a strided network's evidence up to half a cell too far right and down.
    """
    low, high = maps.min(axis=(1, 2), keepdims=True), maps.max(axis=(1, 2), keepdims=True)
    scaled = (maps - low) / np.where(high - low > 1e-5 * high, high - low, np.nan)
    side = maps.shape[-1]
    centres = (np.arange(size) + 0.5) * side / size - 0.5
    weights = np.array([np.interp(centres, np.arange(side), unit) for unit in np.eye(side)], "f4")
    return weights.T @ scaled @ weights


def energy(maps: Maps, masks: NDArray[np.bool_] | NDArray[np.uint8]) -> NDArray[np.float64]:
    """The energy is 1 where a map is uniform, and NaN where the map or the mask is empty."""
    heat = heat_maps(maps, masks.shape[-1])
    with np.errstate(invalid="ignore"):
        inside = (heat * masks).sum(axis=(1, 2)) / masks.sum(axis=(-2, -1))
    return (inside / heat.mean(axis=(1, 2))).astype(np.float64)


def image_energies(
    clean: Maps, marked: Maps, marker: NDArray[np.bool_], anatomy: NDArray[np.uint8]
) -> pd.DataFrame:
    """Returns a row for each image. A control is the same region of the unmarked image."""
    return pd.DataFrame(
        {
            "marker_energy": energy(marked, marker),
            "marker_energy_control": energy(clean, marker),
            "anatomy_energy": energy(marked, anatomy),
            "anatomy_energy_control": energy(clean, anatomy),
            "corner_box_energy": np.maximum(*(energy(marked, _box(*box)) for box in TOP_CORNERS)),
            "centre_box_energy": energy(marked, _box(*CENTRE)),
            "map_peak": marked.max(axis=(1, 2)),
            "map_peak_control": clean.max(axis=(1, 2)),
            "map_side": marked.shape[-1],
            "has_anatomy": anatomy.any(axis=(1, 2)),
        }
    )


def energy_scores(
    test: pd.DataFrame, energies: pd.DataFrame, marked_label: int, bootstrap: Bootstrap
) -> Scores:
    """The maps explain the marked class, so anatomy is scored on the images of that class."""
    rows = np.flatnonzero(test["sample_id"].isin(energies["sample_id"]))
    energies = energies.set_index("sample_id").loc[test["sample_id"].iloc[rows]]
    outlined = energies["has_anatomy"].to_numpy() & (labels_of(test)[rows] == marked_label)
    energies["marker_energy_change"] = energies["marker_energy"] - energies["marker_energy_control"]
    scores = {}
    for metric, values in energies.filter(regex="energy|^map_").items():
        wanted = outlined if metric.startswith("anatomy") else rows >= 0
        used = wanted & values.notna().to_numpy()
        undefined = EMPTY if wanted.any() else "no test image of the marked class has a mask or box"
        lowest = -math.inf if metric.endswith("change") else 0
        mean = bootstrap.mean(values.to_numpy()[used], rows[used])
        scores[metric] = Score(mean, int(used.sum()), undefined, (lowest, math.inf))
    for ending in ("", "_control"):
        empty = energies[f"marker_energy{ending}"].isna()
        scores[f"empty_maps{ending}"] = Score(bootstrap.mean(empty, rows), len(rows), EMPTY)
    return scores


def _box(top: float, bottom: float, left: float, right: float) -> NDArray[np.bool_]:
    along = (np.arange(100) + 0.5) / 100
    return np.outer((top < along) & (along < bottom), (left < along) & (along < right))
