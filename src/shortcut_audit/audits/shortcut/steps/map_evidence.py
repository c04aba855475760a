"""Grad-CAM of the test images without and with each marker, and the maps' energies."""

from pathlib import Path

from shortcut_audit.audits.shortcut.mapping import mapped_evidence
from shortcut_audit.core.files import write_array
from shortcut_audit.core.settings import Device
from shortcut_audit.core.tables import read_table, write_table
from shortcut_audit.data.images.array import open_images
from shortcut_audit.data.samples import class_names
from shortcut_audit.edits.config import Marker
from shortcut_audit.edits.injection import marked_label
from shortcut_audit.models.devices import resolve_device
from shortcut_audit.models.loading import load_classifier


def main(
    markers: list[Marker],
    marked_class: str | None,
    stop_early: bool,
    device: Device,
    checkpoint: Path,
    samples: Path,
    images: Path,
    masks: Path,
    maps: Path,
) -> None:
    classifier = load_classifier(checkpoint).to(resolve_device(device))
    table = read_table(samples)
    label = marked_label(class_names(table), marked_class)
    arrays = open_images(images), open_images(masks)
    cams, energies = mapped_evidence(classifier, table, *arrays, markers, label, stop_early)
    for name, values in cams.items():
        write_array(values, maps / f"{name}.npy")
    write_table(energies, maps / "energies.parquet")
