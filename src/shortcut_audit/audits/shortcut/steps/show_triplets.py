"""Stores the triplets' images, as their models receive them, with their heat maps."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from torch.nn.functional import interpolate

from shortcut_audit.audits.shortcut.energy import heat_maps
from shortcut_audit.audits.shortcut.runs import Run
from shortcut_audit.audits.shortcut.triplets import triplet_panels
from shortcut_audit.core.predictions import CLEAN, marked_name, read_probabilities
from shortcut_audit.core.tables import read_table, write_table
from shortcut_audit.data.conditions import Condition, to_uint8
from shortcut_audit.data.images.array import open_images, write_images
from shortcut_audit.data.samples import class_names, labelled
from shortcut_audit.edits.config import Marker, Rates
from shortcut_audit.edits.injection import marked_label
from shortcut_audit.edits.markers import marker_edits

LARGEST_SHOWN = 224


def main(
    runs: list[Run],
    pairs: list[tuple[str, str]],
    markers: list[Marker],
    marked_class: str | None,
    samples: Path,
    images: Sequence[Path],
    predictions: Sequence[Path],
    maps: Sequence[Path],
    triplets: Path,
) -> None:
    table = read_table(samples)
    label, test = marked_label(class_names(table), marked_class), labelled(table, "test")
    scored = {}
    for run, folder, mapped in zip(runs, predictions, maps, strict=True):
        energies = read_table(mapped / "energies.parquet").set_index(["marker", "sample_id"])
        scored[run] = test[["sample_id", "label"]].join(energies.loc[run.marker], on="sample_id")
        for name, file in (("p_clean", CLEAN), ("p_marked", marked_name(run.marker))):
            scored[run][name] = read_probabilities(folder / f"{file}.csv", test)[:, label]
    is_mapped = np.all([own["map_side"].notna() for own in scored.values()], axis=0)
    panels = triplet_panels({run: own[is_mapped] for run, own in scored.items()}, pairs, label)

    arrays, edits = list(map(open_images, images)), marker_edits(markers, table)
    size = min(max(array.shape[-1] for array in arrays), LARGEST_SHOWN)
    positions = test.set_index("sample_id").index.get_indexer(panels["sample_id"])
    shown = np.zeros((len(panels), 4, size, size), np.uint8)
    for panel, position, layers in zip(panels.itertuples(), positions, shown, strict=True):
        rates = Rates(panel.inject_p, panel.other_p)
        number = runs.index(Run(panel.model, panel.seed, panel.marker, rates))
        name = marked_name(panel.marker) if panel.marked else CLEAN
        condition = Condition(arrays[number], test.index.to_numpy(), edits[name])
        image = condition.batch(np.array([position]), torch.device("cpu"))
        layers[:3] = to_uint8(interpolate(image, size, mode="area"))[0]
        heat = heat_maps(np.load(maps[number] / f"{name}.npy", "r")[[position]], size)
        layers[3] = np.round(255 * np.nan_to_num(heat[0]))
    write_images(iter([shown]), shown.shape, triplets / "panels.npy")
    write_table(panels, triplets / "panels.parquet")
