"""Draws heat maps for some of a model's cases: its most confident mistakes, and random ones."""

from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from shortcut_audit.core.files import write_array
from shortcut_audit.core.pictures import LONGEST_SIDE, under_heat
from shortcut_audit.core.settings import Device
from shortcut_audit.core.tables import read_table, write_table
from shortcut_audit.data.conditions import Condition
from shortcut_audit.data.images.array import open_images
from shortcut_audit.data.samples import task_names
from shortcut_audit.models.classifier import TorchClassifier
from shortcut_audit.models.devices import resolve_device
from shortcut_audit.models.gradcam import grad_cam
from shortcut_audit.models.heat_maps import enlarged, occlusion
from shortcut_audit.models.loading import load_classifier

# Occlusion takes many passes, so it maps this many times fewer images.
OCCLUSION_COST = 10


def main(
    count: int,
    has_layers: bool,
    device: Device,
    checkpoint: Path,
    samples: Path,
    images: Path,
    cases: Path,
    maps: Path,
) -> None:
    """Grad-CAM needs a network whose layers are known."""
    table, array = read_table(samples), open_images(images)
    tasks = task_names(table)
    has_layers = has_layers and not tasks
    chosen = _chosen(read_table(cases), -(-count // (1 if has_layers else OCCLUSION_COST)))
    chosen["row"] = pd.Index(table["sample_id"]).get_indexer(chosen["sample_id"])
    chosen["method"] = "Grad-CAM" if has_layers else "Occlusion"
    # With two classes, the map is always of the second.
    chosen["output"] = chosen["decision"].mask(chosen["threshold"].notna(), 1)
    chosen["output"] = chosen["task"].map(tasks.index) if tasks else chosen["output"]
    chosen = chosen.sort_values("output", kind="stable")
    write_table(chosen[["task", "row", "method", "output"]], maps / "rows.parquet")
    if len(chosen):
        classifier = load_classifier(checkpoint).to(resolve_device(device))
        step = -(-array.shape[-1] // LONGEST_SIDE)
        shown = array[chosen["row"].to_numpy()][..., ::step, ::step]
        heat = enlarged(_maps(classifier, array, chosen, has_layers), shown.shape[-1])
        write_array(under_heat(shown, heat), maps / "images.npy")


def _chosen(cases: pd.DataFrame, count: int) -> pd.DataFrame:
    wrong = cases[~cases["correct"].fillna(True)]
    sureness = wrong["score"].mask(
        wrong["threshold"].notna() & (wrong["decision"] == 0), 1 - wrong["score"]
    )
    turns = sureness.groupby([wrong["task"].fillna(""), wrong["label"]]).rank("first", False)
    surest = turns.sort_values(kind="stable").index[: -(-2 * count // 3)]
    return cases.loc[surest.append(cases.sort_values("sample_id").index).unique()[:count]]


def _maps(
    classifier: TorchClassifier, images: NDArray[np.uint8], chosen: pd.DataFrame, has_layers: bool
) -> NDArray[np.float32]:
    if not has_layers:
        maps = occlusion(classifier, Condition(images, chosen["row"].to_numpy()))
        return maps[np.arange(len(chosen)), chosen["output"].to_numpy(int)]
    parts = ((label, rows.to_numpy()) for label, rows in chosen.groupby("output")["row"])
    return np.concatenate([grad_cam(classifier, Condition(images, rows), n) for n, rows in parts])
