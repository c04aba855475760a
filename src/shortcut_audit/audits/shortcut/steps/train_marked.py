"""Trains a classifier with a marker on the injected images, and tracks its states."""

from pathlib import Path

import numpy as np
import pandas as pd
import torch

from shortcut_audit.audits.shortcut.states import states_table
from shortcut_audit.core.metrics import decisions
from shortcut_audit.core.settings import Device
from shortcut_audit.core.tables import read_table, write_table
from shortcut_audit.data.conditions import Condition
from shortcut_audit.data.images.array import open_images
from shortcut_audit.data.samples import class_names, labelled
from shortcut_audit.edits.config import Marker
from shortcut_audit.edits.injection import marked_label
from shortcut_audit.edits.markers import Stamp
from shortcut_audit.models.checkpointer import Checkpointer
from shortcut_audit.models.classifier import new_classifier, save_classifier
from shortcut_audit.models.config import ModelConfig
from shortcut_audit.models.devices import resolve_device
from shortcut_audit.models.prediction import predict
from shortcut_audit.models.training import Examples, train


def main(
    config: ModelConfig,
    markers: list[Marker],
    marked_class: str | None,
    seed: int,
    device: Device,
    samples: Path,
    images: Path,
    checkpoint: Path,
    history: Path,
    states: Path,
    injection: Path | None = None,
    weights: Path | None = None,
) -> None:
    """An `injection` comes with one marker. The unmarked model is tracked under every marker."""
    table, array = read_table(samples), open_images(images)
    classes, test = class_names(table), labelled(table, "test")
    planted = (
        Stamp(markers[0], table, read_table(injection)["marked"].to_numpy()) if injection else None
    )
    classifier = new_classifier(config, classes, array.shape, seed, weights)
    classifier.to(resolve_device(device))
    edits, checkpointer = (
        [None, *(Stamp(marker, table) for marker in markers)],
        Checkpointer("classifier"),
    )
    tracked: list[torch.Tensor] = checkpointer.notes("decisions", [])

    def track() -> None:
        conditions = (Condition(array, test.index.to_numpy(), edit) for edit in edits)
        tracked.append(
            torch.tensor(np.array([decisions(predict(classifier, c)) for c in conditions]))
        )

    examples, validation = (Examples.of(table, split, array, planted) for split in ("train", "val"))
    epochs = train(classifier, examples, validation, config.training, seed, track, checkpointer)
    write_table(epochs, history)
    label = marked_label(classes, marked_class)
    state_tables = [
        states_table(test, clean, marked, label).assign(marker=marker.name, epoch=epoch)
        for epoch, (clean, *stamped) in enumerate(torch.stack(tracked).numpy(), start=1)
        for marker, marked in zip(markers, stamped, strict=True)
    ]
    write_table(pd.concat(state_tables), states)
    save_classifier(classifier, checkpoint)
