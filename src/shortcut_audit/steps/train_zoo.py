"""Trains a shard of a shift's zoo, and scores every checkpoint as it is reached."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from shortcut_audit.audits.oodselect.runs import plan_run
from shortcut_audit.audits.oodselect.zoo import held_out
from shortcut_audit.core.predictions import SOURCE, TARGET, write_predictions
from shortcut_audit.core.progress import progress
from shortcut_audit.core.tables import read_table
from shortcut_audit.data.conditions import Condition
from shortcut_audit.data.images.array import open_images
from shortcut_audit.data.samples import class_names
from shortcut_audit.data.tasks import source_rows
from shortcut_audit.models.classifier import new_classifier
from shortcut_audit.models.devices import resolve_device
from shortcut_audit.models.examples import Examples
from shortcut_audit.models.prediction import predict
from shortcut_audit.models.training import epochs
from shortcut_audit.study.base import Device
from shortcut_audit.study.oodselect import ZooRecipe
from shortcut_audit.study.shifts import Shift


def main(
    shift: Shift,
    recipe: ZooRecipe,
    numbers: list[int],
    seed: int,
    device: Device,
    samples: Path,
    images: Sequence[Path],
    predictions: Path,
    weights: Sequence[Path] = (),
) -> None:
    """`images` has an array for each network, and `weights` a file for each pretrained one."""
    table = read_table(samples)
    source, pool = held_out(table, shift)
    scored = pd.concat([source, pool])
    domains = np.repeat([SOURCE, TARGET], [len(source), len(pool)])
    weights_of = dict(zip((n.weights_key for n in recipe.networks if n.pretrained), weights))  # noqa: B905
    for number in progress(numbers, len(numbers), "runs"):
        run = plan_run(number, recipe, seed)
        array = open_images(images[run.network_index])
        start = weights_of.get(run.network.weights_key)
        classifier = new_classifier(run.network, class_names(table), array.shape, run.seed, start)
        classifier.to(resolve_device(device))
        examples = Examples.of(run.share_of(source_rows(table, shift)), "train", array)
        training = epochs(classifier, examples, run.training, run.seed)
        for file, _ in zip(run.prediction_files(), training, strict=True):
            probabilities = predict(classifier, Condition(array, scored.index.to_numpy()))
            write_predictions(scored, probabilities, predictions / file, domains)
