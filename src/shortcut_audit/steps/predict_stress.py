"""Scores a shift's test images: the source, the real target, and all that was generated."""

from collections.abc import Sequence
from itertools import product
from pathlib import Path

from shortcut_audit.core.predictions import SOURCE, TARGET, write_predictions
from shortcut_audit.core.tables import read_table
from shortcut_audit.data.conditions import Condition
from shortcut_audit.data.images.array import open_images
from shortcut_audit.data.tasks import tested_domains
from shortcut_audit.generators.judged import stored_condition
from shortcut_audit.generators.store import TESTS, Store
from shortcut_audit.models.classifier import load_classifier
from shortcut_audit.models.devices import resolve_device
from shortcut_audit.models.prediction import predict
from shortcut_audit.study.base import Device
from shortcut_audit.study.shifts import Shift


def main(
    shift: Shift,
    device: Device,
    checkpoint: Path,
    samples: Path,
    images: Path,
    originals: Path,
    stores: Sequence[Path],
    predictions: Path,
) -> None:
    classifier = load_classifier(checkpoint).to(resolve_device(device))
    table, array = read_table(samples), open_images(images)
    source, target = (Condition(array, d.index.to_numpy()) for d in tested_domains(table, shift))
    conditions = {"source": source, "real": target}
    for store, test in product(map(Store, stores), TESTS):
        made = stored_condition(store, test, array, open_images(originals))
        conditions[f"{test}-{store.generator}"] = made
    for name, condition in conditions.items():
        rows, domain = table.loc[condition.rows], TARGET if name == "real" else SOURCE
        write_predictions(rows, predict(classifier, condition), predictions / f"{name}.csv", domain)
