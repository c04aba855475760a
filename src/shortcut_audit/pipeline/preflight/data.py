"""Checks that the data has what a study asks for, before any job starts."""

import logging
from itertools import product

import pandas as pd

from shortcut_audit.audits.registry import checks_of
from shortcut_audit.core.errors import problems_in
from shortcut_audit.data.anatomy import find_outlines
from shortcut_audit.data.cohort import Cohort
from shortcut_audit.data.domains import source_rows
from shortcut_audit.data.duplicates import NO_DUPLICATES
from shortcut_audit.data.intake import has_images
from shortcut_audit.data.leaks import find_leaks, leak_warning
from shortcut_audit.data.metadata.harmonise import read_dataset
from shortcut_audit.data.probe import image_problems, unusable_images
from shortcut_audit.data.samples import attribute, spelled_as_in
from shortcut_audit.data.splits import with_splits
from shortcut_audit.edits.decals import decal_of
from shortcut_audit.edits.injection import marked_label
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
    if intake.unused_split and study.external:
        log.warning(
            "The column %r looks like a split, and is not used. If a model was trained on some "
            "of these images, name the column as dataset.columns.split.",
            intake.unused_split,
        )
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
            if warning := leak_warning(samples, find_leaks(samples, NO_DUPLICATES)):
                log.warning("%s", warning)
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
    if markers and study.dataset.anatomy:
        with problems_in(problems):
            find_outlines(samples, study.dataset.source, study.dataset.anatomy)
    for shift in study.shifts:
        with problems_in(problems):
            source_rows(samples, shift)
    for audit in study.planned:
        if audit_check := checks_of(audit.name).problems:
            problems += audit_check(audit, Cohort(samples))
    return list(dict.fromkeys(problems))
