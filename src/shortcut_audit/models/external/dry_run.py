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
    decode_file,
    files_table,
    state_of,
    with_shared_scales,
    without_files,
)
from shortcut_audit.data.metadata.harmonise import read_dataset
from shortcut_audit.data.metadata.rows import file_paths
from shortcut_audit.data.samples import balanced_examples, class_names, task_names
from shortcut_audit.models.architectures import fetch_weights
from shortcut_audit.models.external.classifier import ExternalClassifier
from shortcut_audit.models.external.config import ExternalModel, takes_cases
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
    chosen = samples.loc[examples.union(known_rows(model, samples)).unique()]
    rows, files = _tables(model, chosen, dataset)
    chosen = chosen[files["reason"].isna().to_numpy()].reset_index(drop=True)
    with TemporaryDirectory() as folder:
        fetched = fetch_model(model.hub) if model.hub else None
        if model.published:
            fetch_weights(model.published, fetched := Path(folder, "weights.safetensors"))
        classifier = ExternalClassifier(
            model, tasks or classes, fetched, bool(tasks), dataset.class_of
        )
        classifier.read_from(lambda: files, lambda: rows, dataset, dataset.pixels)
        images, what = _inputs(classifier, dataset)
    verified = replace(verify(classifier, Cohort(chosen), images), threshold=model.threshold)
    differences = verified.known["difference"]
    agreement = f"It meets its known scores to {differences.max():.1g}." if len(differences) else ""
    log.info(
        "The model %r scored %s. %s %s",
        model.name,
        f"{len(chosen)} {what}",
        _describe_outputs(classifier, images),
        agreement,
    )
    return classifier, images


def _tables(
    model: ExternalModel, chosen: pd.DataFrame, dataset: Dataset
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Returns the rows and the files of a study that keeps only the chosen samples."""
    rows = chosen.assign(reason=None)
    if takes_cases(model, dataset):
        every = read_dataset(dataset.source, needs_images=not model.embeddings).rows
        assert every is not None
        is_chosen = every["sample_id"].isin(chosen["sample_id"])
        rows = every.assign(reason=every["reason"].where(is_chosen, "not tried"))
    paths = file_paths(rows[rows["reason"].isna()]).tolist()
    if model.embeddings:
        return rows, without_files(paths)
    states = (state_of(path, dataset) for path in paths)
    files = files_table(decode_file(state, dataset, dataset.pixels)[0] for state in states)
    return rows, with_shared_scales(files, dataset.pixels)


def _inputs(classifier: ExternalClassifier, dataset: Dataset) -> tuple[NDArray[np.uint8], str]:
    """Returns the array that the classifier is shown, and words for what it then gets."""
    if cases := classifier.cases:
        shapes = (list(own.shape[1:]) for own in cases.arguments(cases.batch(np.arange(1), None)))
        return cases.canvas, f"cases of the shape {' and '.join(map(str, shapes))}"
    assert classifier.pictures
    framing = Framing(classifier.definition.preprocessing, dataset.resize, classifier.fetched)
    colours, side = "grey" if framing.input["channels"] == 1 else "RGB", framing.input["size"]
    images = np.concatenate(list(framing.blocks(classifier.pictures())))
    return images, f"{colours} images of {side} px, {framing}"


def _describe_outputs(classifier: ExternalClassifier, images: NDArray[np.uint8]) -> str:
    adapter = classifier.adapter
    count = adapter.count_in(raw_outputs(classifier, Condition(images, np.arange(2))))
    columns, names, classes = adapter.columns(count), adapter.names_of(count), adapter.classes
    if len(columns) < len(classes):
        classes = [classes[not adapter.names_the_first(count)]]
    outputs = (repr(names[index]) if names else index for index in columns)
    pairs = (f"{output} as {name!r}" for output, name in zip(outputs, classes, strict=True))
    return f"Its outputs are read: {listing(pairs, 8, quote=False)}."
