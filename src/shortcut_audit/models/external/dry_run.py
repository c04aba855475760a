"""Opens an external model and scores a few images with it, so that a mistake shows before a run."""

import logging
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from shortcut_audit.core.errors import listing
from shortcut_audit.data.cohort import Cohort
from shortcut_audit.data.conditions import Condition
from shortcut_audit.data.config.dataset import Dataset
from shortcut_audit.data.images.files import (
    Pictures,
    decode_file,
    files_table,
    state_of,
    with_shared_scales,
)
from shortcut_audit.data.samples import balanced_examples, class_names, task_names
from shortcut_audit.models.architectures import fetch_weights
from shortcut_audit.models.external.classifier import ExternalClassifier
from shortcut_audit.models.external.config import ExternalModel
from shortcut_audit.models.external.framing import Framing
from shortcut_audit.models.external.verification import verify
from shortcut_audit.models.hub.fetching import fetch_model
from shortcut_audit.models.prediction import raw_outputs
from shortcut_audit.models.verification import known_rows

DRY_RUN_IMAGES = 32
log = logging.getLogger(__name__)


def tried(
    model: ExternalModel, samples: pd.DataFrame, dataset: Dataset
) -> tuple[ExternalClassifier, NDArray[np.uint8]]:
    """Returns the model as a classifier, and the images that it has scored."""
    tasks, classes = task_names(samples), class_names(samples)
    examples = balanced_examples(samples, DRY_RUN_IMAGES).index
    rows, pictures = _readable(
        samples.loc[examples.union(known_rows(model, samples)).unique()], dataset
    )
    with TemporaryDirectory() as folder:
        fetched = fetch_model(model.hub) if model.hub else None
        if model.published:
            fetch_weights(model.published, fetched := Path(folder, "weights.safetensors"))
        classifier = ExternalClassifier(
            model, tasks or classes, fetched, bool(tasks), dataset.class_of
        )
        framing = Framing(model.preprocessing, dataset.resize, fetched)
    images, classifier.pictures = np.concatenate(list(framing.blocks(pictures))), lambda: pictures
    verified = replace(verify(classifier, Cohort(rows), images), threshold=model.threshold)
    differences = verified.known["difference"]
    colours, side = "grey" if framing.input["channels"] == 1 else "RGB", framing.input["size"]
    summary = f"{len(rows)} {colours} images of {side} px, {framing}"
    agreement = f"It meets its known scores to {differences.max():.1g}." if len(differences) else ""
    log.info(
        "The model %s scored %s. %s %s",
        model.name,
        summary,
        _describe_outputs(classifier, images),
        agreement,
    )
    return classifier, images


def _readable(rows: pd.DataFrame, dataset: Dataset) -> tuple[pd.DataFrame, Pictures]:
    states = (state_of(path, dataset) for path in rows["path"])
    files = files_table(decode_file(state, dataset, dataset.pixels)[0] for state in states)
    kept = files["reason"].isna().to_numpy()
    pictures = Pictures(with_shared_scales(files[kept], dataset.pixels), dataset, dataset.pixels)
    return rows[kept].reset_index(drop=True), pictures


def _describe_outputs(classifier: ExternalClassifier, images: NDArray[np.uint8]) -> str:
    adapter, count = (
        classifier.adapter,
        raw_outputs(classifier, Condition(images, np.arange(2))).shape[1],
    )
    columns, names, classes = adapter.columns(count), adapter.names_of(count), adapter.classes
    if len(columns) < len(classes):
        classes = [classes[not adapter.names_the_first(count)]]
    outputs = (repr(names[index]) if names else index for index in columns)
    pairs = (f"{output} as {name!r}" for output, name in zip(outputs, classes, strict=True))
    return f"Its outputs are read: {listing(pairs, 8, quote=False)}."
