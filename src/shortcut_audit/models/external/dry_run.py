"""Opens a finished model and scores a few images with it, so that a mistake shows before a run."""

import logging
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from shortcut_audit.core.errors import listing
from shortcut_audit.data.conditions import Condition
from shortcut_audit.data.config.dataset import Dataset
from shortcut_audit.data.images.files import (
    Pictures,
    decode_file,
    files_table,
    state_of,
    with_settled_scales,
)
from shortcut_audit.data.samples import balanced_examples, class_names, task_names
from shortcut_audit.models.external.batches import raw_outputs
from shortcut_audit.models.external.classifier import ExternalClassifier
from shortcut_audit.models.external.config import Definition
from shortcut_audit.models.external.framing import Framing
from shortcut_audit.models.external.known import known_rows
from shortcut_audit.models.external.verification import verify
from shortcut_audit.models.hub.fetching import fetch_model
from shortcut_audit.models.pretrained import fetch_weights

TRIED_IMAGES = 32
log = logging.getLogger(__name__)


def tried(
    model: Definition, samples: pd.DataFrame, dataset: Dataset
) -> tuple[ExternalClassifier, NDArray[np.uint8]]:
    """The model, and the images that it has scored."""
    tasks, classes = task_names(samples), class_names(samples)
    shown = balanced_examples(samples, TRIED_IMAGES).index
    few, pictures = _readable(
        samples.loc[shown.union(known_rows(model, samples)).unique()], dataset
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
    gaps = verify(classifier, few, images)["difference"]
    colours, side = "grey" if framing.input["channels"] == 1 else "RGB", framing.input["size"]
    scored = f"{len(few)} {colours} images of {side} px, {framing}"
    known = f"It meets its known scores to {gaps.max():.1g}." if len(gaps) else ""
    log.info(
        "The model %s scored %s. %s %s", model.name, scored, _reading(classifier, images), known
    )
    return classifier, images


def _readable(rows: pd.DataFrame, dataset: Dataset) -> tuple[pd.DataFrame, Pictures]:
    states = (state_of(path, dataset) for path in rows["path"])
    files = files_table(decode_file(state, dataset, dataset.pixels)[0] for state in states)
    kept = files["reason"].isna().to_numpy()
    pictures = Pictures(with_settled_scales(files[kept], dataset.pixels), dataset, dataset.pixels)
    return rows[kept].reset_index(drop=True), pictures


def _reading(classifier: ExternalClassifier, images: NDArray[np.uint8]) -> str:
    reader, count = (
        classifier.reader,
        raw_outputs(classifier, Condition(images, np.arange(2))).shape[1],
    )
    columns, names, classes = reader.columns(count), reader.names_of(count), reader.classes
    if len(columns) < len(classes):
        classes = [classes[not reader.names_the_first(count)]]
    outputs = (repr(names[place]) if names else place for place in columns)
    pairs = (f"{output} as {name!r}" for output, name in zip(outputs, classes, strict=True))
    return f"Its outputs are read: {listing(pairs, 8, quote=False)}."
