"""Opens an external model, tries it on the study's images, and records where it is."""

from functools import cache
from pathlib import Path

import numpy as np

from shortcut_audit.core.settings import Device
from shortcut_audit.core.tables import read_table, write_table
from shortcut_audit.data.config.dataset import Pixels, Source
from shortcut_audit.data.images.array import open_images
from shortcut_audit.data.images.files import Pictures
from shortcut_audit.data.samples import class_names, task_names
from shortcut_audit.models.devices import resolve_device
from shortcut_audit.models.external.classifier import ExternalClassifier
from shortcut_audit.models.external.config import Definition
from shortcut_audit.models.external.pointer import save_pointer
from shortcut_audit.models.external.sources import require_watched
from shortcut_audit.models.external.verification import verify


def main(
    model: Definition,
    source: Source,
    pixels: Pixels,
    device: Device,
    samples: Path,
    files: Path,
    images: Path,
    zooms: Path,
    checkpoint: Path,
    known: Path,
    fetched: Path | None = None,
) -> None:
    table = read_table(samples)
    tasks = task_names(table)
    classes = tasks or class_names(table)
    classifier = ExternalClassifier(model, classes, fetched, bool(tasks), source.class_of)
    classifier.zooms = np.load(zooms)
    classifier.pictures = cache(lambda: Pictures.read(files, source, pixels))
    write_table(verify(classifier.to(resolve_device(device)), table, open_images(images)), known)
    require_watched(model)
    save_pointer(classifier, checkpoint, (files, source, pixels))
