"""Grad-CAM of every test image without and with each marker, and the maps' energies."""

from pathlib import Path

import numpy as np
import pandas as pd

from shortcut_audit.audits.shortcut.energy import image_energies
from shortcut_audit.core.files import write_array
from shortcut_audit.core.predictions import CLEAN, marked_name
from shortcut_audit.core.settings import Device
from shortcut_audit.core.tables import read_table, write_table
from shortcut_audit.data.conditions import Condition
from shortcut_audit.data.images.array import open_images
from shortcut_audit.data.samples import class_names, labelled
from shortcut_audit.edits.config.markers import Marker
from shortcut_audit.edits.injection import marked_label
from shortcut_audit.edits.markers import Stamp
from shortcut_audit.models.devices import resolve_device
from shortcut_audit.models.gradcam import grad_cam
from shortcut_audit.models.loading import load_classifier


def main(
    markers: list[Marker],
    marked_class: str | None,
    device: Device,
    checkpoint: Path,
    samples: Path,
    images: Path,
    masks: Path,
    maps: Path,
) -> None:
    classifier = load_classifier(checkpoint).to(resolve_device(device))
    table, array, anatomy = read_table(samples), open_images(images), open_images(masks)
    label, test = marked_label(class_names(table), marked_class), labelled(table, "test")
    plain = Condition(array, test.index.to_numpy())
    cams, energies = {CLEAN: grad_cam(classifier, plain, label)}, []
    for marker in markers:
        stamp = Stamp(marker, table)
        marked = grad_cam(classifier, Condition(array, plain.rows, stamp), label)
        cams[marked_name(marker.name)] = marked
        for block in plain.in_order():
            rows = plain.rows[block]
            body = anatomy[rows, 0] if len(anatomy) else np.zeros((len(rows), 1, 1), np.uint8)
            regions = stamp.masks(rows, array.shape[-1]), body
            ids = {"sample_id": test["sample_id"].to_numpy()[block], "marker": marker.name}
            energies.append(
                image_energies(cams[CLEAN][block], marked[block], *regions).assign(**ids)
            )
    for name, values in cams.items():
        write_array(values, maps / f"{name}.npy")
    write_table(pd.concat(energies), maps / "energies.parquet")
