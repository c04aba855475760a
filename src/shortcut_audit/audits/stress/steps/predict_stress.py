"""Scores a shift's images: the source as it is and under every edit, and the real target."""

from collections.abc import Sequence
from itertools import product
from pathlib import Path

from shortcut_audit.core.files import write_array
from shortcut_audit.core.predictions import (
    REAL_TARGET,
    SOURCE,
    SOURCE_TEST,
    TARGET,
    predictions_table,
    stressed_name,
    write_predictions,
)
from shortcut_audit.core.settings import Device
from shortcut_audit.core.tables import read_table
from shortcut_audit.data.conditions import Condition
from shortcut_audit.data.config.shifts import Shift
from shortcut_audit.data.domains import embedded, stressed_rows
from shortcut_audit.data.images.array import open_images
from shortcut_audit.edits.config import EditSpec
from shortcut_audit.edits.perturbations import edits_of
from shortcut_audit.generators.conditions import stored_condition
from shortcut_audit.generators.store import COUNTERFACTUAL, TESTS, Store
from shortcut_audit.models.devices import resolve_device
from shortcut_audit.models.loading import load_classifier
from shortcut_audit.models.prediction import features_of, predict


def main(
    shift: Shift,
    perturbations: dict[str, EditSpec],
    seed: int,
    device: Device,
    checkpoint: Path,
    samples: Path,
    images: Path,
    originals: Path,
    stores: Sequence[Path],
    predictions: Path,
    features: Path | None = None,
) -> None:
    classifier = load_classifier(checkpoint).to(resolve_device(device))
    table, array = read_table(samples), open_images(images)
    conditions = {
        name: Condition(array, domain_rows.index.to_numpy())
        for name, domain_rows in stressed_rows(table, shift).items()
    }
    for store, test in product(map(Store.from_path, stores), TESTS):
        stored = stored_condition(store, test, array, open_images(originals), classifier.zooms)
        conditions[stressed_name(test, store.generator)] = stored
    for name, edit in edits_of(perturbations, seed).items():
        conditions[name] = Condition(array, conditions[SOURCE_TEST].rows, edit)
    for name, condition in conditions.items():
        rows, domain = table.loc[condition.rows], TARGET if name == REAL_TARGET else SOURCE
        write_predictions(
            predictions_table(rows, predict(classifier, condition), domain),
            predictions / f"{name}.csv",
        )
        if features and name.startswith((SOURCE_TEST, REAL_TARGET, COUNTERFACTUAL)):
            subset = Condition(array, embedded(rows).index.to_numpy(), condition.edit)
            write_array(features_of(classifier, subset), features / f"{name}.npy")
