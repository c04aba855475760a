"""Opens a finished model, tries it on the study's images, and notes where it is."""

from pathlib import Path

from shortcut_audit.core.tables import read_table, write_table
from shortcut_audit.data.images.array import open_images
from shortcut_audit.data.samples import class_names, task_names
from shortcut_audit.models.devices import resolve_device
from shortcut_audit.models.finished.classifier import FinishedClassifier
from shortcut_audit.models.finished.verification import verify
from shortcut_audit.study.base import Device
from shortcut_audit.study.finished import Definition


def main(
    model: Definition,
    device: Device,
    samples: Path,
    images: Path,
    checkpoint: Path,
    known: Path,
    fetched: Path | None = None,
) -> None:
    table = read_table(samples)
    tasks = task_names(table)
    classifier = FinishedClassifier(model, tasks or class_names(table), fetched, bool(tasks))
    classifier.to(resolve_device(device))
    write_table(verify(classifier, table, open_images(images)), known)
    classifier.save(checkpoint)
