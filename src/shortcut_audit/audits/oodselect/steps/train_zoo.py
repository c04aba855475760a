"""Trains a shard of a shift's zoo in full, and scores every checkpoint as it is reached."""

from pathlib import Path

import numpy as np
import pandas as pd
import torch

from shortcut_audit.audits.oodselect.distances import DISTANCES, source_distances
from shortcut_audit.audits.oodselect.runs import plan_run
from shortcut_audit.audits.oodselect.zoo_config import Schedule
from shortcut_audit.core.files import write_array
from shortcut_audit.core.settings import Device
from shortcut_audit.core.tables import read_table
from shortcut_audit.data.conditions import Condition
from shortcut_audit.data.config.shifts import Shift
from shortcut_audit.data.domains import held_out, source_rows
from shortcut_audit.data.images.array import open_images
from shortcut_audit.data.samples import class_names
from shortcut_audit.models.checkpointer import Checkpointer
from shortcut_audit.models.classifier import new_classifier
from shortcut_audit.models.config import Network
from shortcut_audit.models.devices import resolve_device
from shortcut_audit.models.prediction import features_of, predict
from shortcut_audit.models.training import Examples, epochs


def main(
    shift: Shift,
    network: Network,
    schedule: Schedule,
    names: list[str],
    seed: int,
    device: Device,
    samples: Path,
    images: Path,
    predictions: Path,
    weights: Path | None = None,
) -> None:
    table, array = read_table(samples), open_images(images)
    source, pool = held_out(table, shift)
    scored = Condition(array, pd.concat([source, pool]).index.to_numpy())
    checkpointer = Checkpointer("zoo")  # A killed job repeats only the interrupted run.
    arrays: dict[str, torch.Tensor] = checkpointer.notes("made", {})
    for number in checkpointer.steps("runs", len(names)):
        run, outputs = plan_run(name := names[number], network, schedule, seed), []
        classifier = new_classifier(network, class_names(table), array.shape, run.seed, weights)
        classifier.to(resolve_device(device))
        examples = Examples.of(run.share_of(source_rows(table, shift)), "train", array)
        for epoch in epochs(classifier, examples, run.training, run.seed):
            outputs.append(predict(classifier, scored))
            checkpointer.log(len(outputs), **{f"train_loss/{name}": epoch.loss})
        arrays[f"{name}.npy"] = torch.from_numpy(np.array(outputs, np.float32))
        if not number:
            features = features_of(classifier, scored).numpy()
            arrays[DISTANCES] = torch.from_numpy(source_distances(features, len(source)))
    for file, values in arrays.items():
        write_array(values.numpy(), predictions / file)
