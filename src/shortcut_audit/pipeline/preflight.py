"""Checks a study against its data and its models, before any job starts.

torch is imported only for the models that need it.
"""

import logging
from dataclasses import replace
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

from shortcut_audit.audits.registry import checks_of
from shortcut_audit.core.errors import AuditError, problems_in
from shortcut_audit.data.anatomy import find_outlines
from shortcut_audit.data.cohort import Cohort
from shortcut_audit.data.domains import source_rows
from shortcut_audit.data.doubts import UNUSED_SPLIT
from shortcut_audit.data.formats import names_masks
from shortcut_audit.data.leaks import seen_in_training
from shortcut_audit.data.metadata.harmonise import read_dataset
from shortcut_audit.data.metadata.rows import has_images
from shortcut_audit.data.probe import image_problems, unusable_images
from shortcut_audit.data.samples import attribute, spelled_as_in, tested
from shortcut_audit.data.splits import with_splits
from shortcut_audit.edits.decals import decal_of
from shortcut_audit.edits.injection import marked_label
from shortcut_audit.models.config import Network
from shortcut_audit.models.external.config import ExternalModel
from shortcut_audit.models.external.tables import IncompleteError, table_classifier
from shortcut_audit.study.schema import Study

log = logging.getLogger(__name__)


def data_problems(
    study: Study, decode: bool = False, workers: int = 1
) -> tuple[list[str], pd.DataFrame | None]:
    """Returns every problem that can be found at once, and the samples if they can be made.

    With `decode`, some of the images are decoded too.
    """
    intake = read_dataset(study.dataset.source, workers, study.needs_images)
    problems, rows = intake.problems, intake.rows
    if rows is None:
        return problems, None
    for doubt in intake.doubts:
        if doubt.check != UNUSED_SPLIT.name or not all(own.held_out for own in study.external):
            log.warning("%s %s Until then, this blocks a pass.", doubt.reason, doubt.advice)
    kept = rows[rows["reason"].isna()]
    reasons = pd.Series(index=kept.index, dtype="str")
    if has_images(rows, study.needs_images):
        reasons = unusable_images(kept, study.dataset, decode)
        problems += image_problems(kept, reasons, study.dataset, intake.path_column)
    else:
        log.info("The study has no images, or lacks some, so it works on its tables alone.")
    if not problems:
        with problems_in(problems):
            samples = with_splits(kept[reasons.isna()], study.dataset.split, study.seed)
            return audit_problems(study, samples), samples
    # Without a sound split, only names and values can be checked.
    if intake.classes:
        with problems_in(problems):
            marked_label(intake.classes, study.shortcut.marked_class)
    for shift in study.shifts:
        if shift.attribute in rows or shift.attribute not in study.dataset.attributes:
            with problems_in(problems):
                spelled_as_in(attribute(rows, shift.attribute), [*shift.source, *shift.target])
    return problems, None


def audit_problems(study: Study, samples: pd.DataFrame) -> list[str]:
    problems: list[str] = []
    sizes = sorted({model.size_in(study.dataset.image_size) for model in study.runnable})
    markers = study.shortcut.markers if any(audit.uses_markers for audit in study.planned) else []
    for marker, size in product(markers, sizes):
        with problems_in(problems):
            decal_of(marker, size)
    if study.dataset.anatomy and (markers or "background" in study.planned_audits):
        with problems_in(problems):
            find_outlines(samples, study.dataset.source, study.dataset.anatomy)
    for shift in study.shifts:
        with problems_in(problems):
            source_rows(samples, shift)
    for model in study.external:
        if model.trained_on:
            with problems_in(problems):
                seen_in_training(samples, study.dataset.source, model.trained_on)
    problems += cohort_problems(study, Cohort(samples, categorical=study.review.categorical))
    return list(dict.fromkeys(problems))


def cohort_problems(study: Study, cohort: Cohort) -> list[str]:
    """Lists what the planned audits find wrong with the cohort."""
    checks = ((audit, checks_of(audit.name).problems) for audit in study.planned)
    return [
        problem for audit, problems in checks if problems for problem in problems(audit, cohort)
    ]


def model_problems(study: Study, samples: pd.DataFrame) -> list[str]:
    problems: list[str] = []
    for model in study.external:
        with problems_in(problems):
            (_try_table if model.form == "table" else _try_network)(model, study, samples)
    for network in study.networks:
        if network.weights_file:
            with problems_in(problems):
                _try_weights(network, study.dataset.image_size)
    return problems


def _try_table(model: ExternalModel, study: Study, samples: pd.DataFrame) -> None:
    try:
        scored = table_classifier(model, Cohort(samples), study.dataset.source)
        replace(scored, threshold=model.threshold)  # This refuses a threshold that is in doubt.
        log.info(
            "The model %r has scores for %s test images.", model.name, f"{len(tested(samples)):,}"
        )
    except IncompleteError as error:
        if study.dataset.split.all_test or study.dataset.columns.split:
            raise
        raise AuditError(
            f"{error} The test images are drawn here. If the table lists a test set of your own, "
            "keep its rows with a filter and set `split: test`, or name dataset.columns.split."
        ) from None


def _try_network(model: ExternalModel, study: Study, samples: pd.DataFrame) -> None:
    from shortcut_audit.models.external.dry_run import tried

    classifier, images = tried(model, samples, study.dataset)
    for marker in study.shortcut.markers if model.takes_pictures else []:
        decal_of(marker, classifier.description.size)
    for audit in study.planned:
        if try_model := checks_of(audit.name).try_model:
            try_model(audit, model.name, classifier, images)


def _try_weights(network: Network, image_size: int) -> None:
    from shortcut_audit.models.architectures import fetch_weights, pretrained_network

    with TemporaryDirectory() as folder:
        fetch_weights(network, file := Path(folder, "weights.safetensors"))
        pretrained_network(network, file, 2, network.size_in(image_size))


def edit_problems(study: Study) -> list[str]:
    """Each of the user's edits is tried on noise, before a model is trained for it."""
    if not study.edits:
        return []
    import torch

    from shortcut_audit.edits.masks import NO_MASKS, Masks
    from shortcut_audit.edits.perturbations import CustomEdit

    problems, side = list[str](), study.dataset.image_size
    centres = np.pad(np.full((2, 1, 4, 4), 255, np.uint8), [(0, 0), (0, 0), (2, 2), (2, 2)])
    masks = Masks(centres) if names_masks(study.dataset) else NO_MASKS
    for name, function in study.edits.items():
        with problems_in(problems):
            edit, failures = CustomEdit(name, function, study.seed, masks), list[str]()
            # The images' channels are not known before they are decoded.
            for channels in (1, 3):
                with problems_in(failures):
                    edit(torch.rand(2, channels, side, side), np.arange(2))
            problems += failures[1:]
    return problems
