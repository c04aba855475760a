"""Scores test images under each marker and perturbation, and their counterfactuals."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from shortcut_audit.audits.repaired import threshold_of
from shortcut_audit.audits.review.evaluation import EvaluationSet
from shortcut_audit.audits.review.inference import (
    edited_conditions,
    edited_predictions,
    first_images,
)
from shortcut_audit.audits.review.stopping import Stopping
from shortcut_audit.core.files import write_array
from shortcut_audit.core.limits import Limits, Requirements
from shortcut_audit.core.predictions import CLEAN, predictions_table, write_predictions
from shortcut_audit.core.settings import Device
from shortcut_audit.core.storage import predictions_in
from shortcut_audit.core.tables import read_table
from shortcut_audit.data.conditions import Condition
from shortcut_audit.data.images.array import open_images
from shortcut_audit.data.samples import Thresholds, for_task, tasks_of
from shortcut_audit.edits.config import EditSpec, Marker
from shortcut_audit.edits.stored import StoredCounterfactuals
from shortcut_audit.models.devices import resolve_device
from shortcut_audit.models.loading import load_classifier
from shortcut_audit.models.prediction import predict


def main(
    markers: list[Marker],
    perturbations: dict[str, EditSpec],
    count: int,
    threshold: Thresholds,
    stop_early: bool,
    limits: Limits,
    requirements: Requirements,
    seed: int,
    device: Device,
    checkpoint: Path,
    samples: Path,
    images: Path,
    originals: Path,
    real: Path,
    predictions: Path,
    examples: Path,
    counterfactuals: Sequence[Path] = (),
    recipe: Path | None = None,
) -> None:
    """`counterfactuals` has folders that end in <attribute>/<fold>."""
    classifier = load_classifier(checkpoint).to(resolve_device(device))
    table, array = read_table(samples), open_images(images)
    conditions = edited_conditions(table, array, markers, perturbations, count, seed)
    for name, image in first_images(conditions).items():
        write_array(image, examples / f"{name}.npy")
    clean = predictions_in(real)[CLEAN]
    tasks = [
        (task, EvaluationSet.of(for_task(table, task.name), seed, attributes=[]))
        for task in tasks_of(table, threshold_of(threshold, recipe))
    ]
    stopping = Stopping(table, tasks, clean, limits, requirements) if stop_early else None
    for name, edited in edited_predictions(classifier, table, clean, conditions, stopping).items():
        write_predictions(edited, predictions / f"{name}.csv")
    parts = defaultdict(list)
    for folder in counterfactuals:
        listed = read_table(folder / "rows.parquet")
        for file in folder.glob("*.npy"):
            rows = listed.loc[listed[file.stem], "row"].to_numpy()
            stored = StoredCounterfactuals(
                open_images(file), open_images(originals), rows, classifier.zooms
            )
            part = table.loc[rows], predict(classifier, Condition(array, rows, stored))
            parts[f"redrawn/{folder.parent.name}/{file.stem}.csv"].append(part)
    for name, folds in parts.items():
        tables, probabilities = zip(*folds, strict=True)
        write_predictions(
            predictions_table(pd.concat(tables), np.concatenate(probabilities)), predictions / name
        )
