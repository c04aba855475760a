"""Scores a shift's test images: the source, the real target, and all that was generated."""

from collections.abc import Sequence
from pathlib import Path

from shortcut_audit.core.predictions import SOURCE, TARGET, write_predictions
from shortcut_audit.core.tables import read_table
from shortcut_audit.data.conditions import Condition
from shortcut_audit.data.images.array import open_images
from shortcut_audit.data.tasks import Role, labelled_for, tested_domains
from shortcut_audit.edits.stored import Stored
from shortcut_audit.generators.store import TESTS, Store
from shortcut_audit.models.classifier import load_classifier
from shortcut_audit.models.devices import resolve_device
from shortcut_audit.models.prediction import predict
from shortcut_audit.study.base import Device
from shortcut_audit.study.shifts import Shift


def main(
    role: Role,
    shift: Shift,
    generators: list[str],
    device: Device,
    checkpoint: Path,
    samples: Path,
    images: Path,
    originals: Path,
    stores: Sequence[Path],
    predictions: Path,
) -> None:
    classifier = load_classifier(checkpoint).to(resolve_device(device))
    source, target = tested_domains(labelled_for(role, read_table(samples), shift), shift)
    conditions: dict[str, tuple[int, Stored | None]]
    conditions = {"source": (SOURCE, None), "real": (TARGET, None)}
    for generator, store in zip(generators, map(Store, stores), strict=True):
        for test in TESTS:
            edit = Stored(store.images(test), open_images(originals), store.rows())
            conditions[f"{test}-{generator}"] = SOURCE, edit
    for name, (domain, stored) in conditions.items():
        rows = source if domain == SOURCE else target
        condition = Condition(open_images(images), rows.index.to_numpy(), stored)
        write_predictions(rows, predict(classifier, condition), predictions / f"{name}.csv", domain)
