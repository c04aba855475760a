"""What a study asks of its data, checked before any job starts."""

import logging
from collections.abc import Collection
from itertools import product

import pandas as pd

from shortcut_audit.audits.explanations.cases import choose_cases
from shortcut_audit.audits.explanations.verdict import FEWEST_GROUPS
from shortcut_audit.audits.oodselect.needs import search_problems
from shortcut_audit.audits.review.needs import review_problems
from shortcut_audit.audits.shortcut.injection import marked_label, require_reachable
from shortcut_audit.audits.stress.needs import require_forecastable
from shortcut_audit.core.errors import AuditError, listing, problems_in
from shortcut_audit.data.anatomy.outlines import find_outlines
from shortcut_audit.data.domains import source_rows
from shortcut_audit.data.duplicates import NO_DUPLICATES
from shortcut_audit.data.intake import has_images
from shortcut_audit.data.leaks import find_leaks, leak_warning
from shortcut_audit.data.metadata.harmonise import take_in
from shortcut_audit.data.probe import image_problems, unusable_images
from shortcut_audit.data.samples import attribute, class_names, labelled, spelled_as_in
from shortcut_audit.data.splits import with_splits
from shortcut_audit.data.variables import variables_of
from shortcut_audit.edits.decals import decal_of
from shortcut_audit.generators.interventions import new_values
from shortcut_audit.study.planned import Audit
from shortcut_audit.study.schema import Study
from shortcut_audit.study.shifts import Shift
from shortcut_audit.study.shortcut import Rates

MANY_CASES = 10_000
log = logging.getLogger(__name__)


def data_problems(
    study: Study, decode: bool = False, workers: int = 1
) -> tuple[list[str], pd.DataFrame | None]:
    """All that can be found at once, and the samples if they can be made.

    With `decode`, a sample of the images is tried too.
    """
    intake = take_in(study.dataset.source, workers, study.needs_images)
    problems, rows = intake.problems, intake.rows
    if rows is None:
        return problems, None
    if intake.unused_split and study.finished:
        told = "The column %r looks like a split, and is not used. If a model was trained on some "
        log.warning(
            told + "of these images, name it as dataset.columns.split.", intake.unused_split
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
    audits, problems = study.planned_audits, list[str]()
    if "shortcut" in audits:
        with problems_in(problems):
            require_reachable(samples, study.shortcut.rates, study.shortcut.marked_class)
        if 0 < max(study.shortcut.inject_p) <= 1:
            log.warning("shortcut.inject_p is in percent, so no rate marks more than 1 in 100.")
    if "explanations" in audits:
        problems += _explanation_problems(study, samples)
    if "review" in audits:
        problems += review_problems(study, samples)
    if {"review", "shortcut", "explanations"} & set(audits):
        sizes = sorted({model.size_in(study.dataset.image_size) for model in study.runnable})
        for marker, size in product(study.shortcut.markers, sizes):
            with problems_in(problems):
                decal_of(marker, size)
        if study.dataset.anatomy:
            with problems_in(problems):
                find_outlines(samples, study.dataset.source, study.dataset.anatomy)
    if "counterfactuals" in audits:
        problems += _graph_problems(study, samples)
    for shift in study.shifts:
        with problems_in(problems):
            _require_domains(study, audits, samples, shift)
    if "oodselect" in audits:
        problems += search_problems(study, samples)
    return problems


def _explanation_problems(study: Study, samples: pd.DataFrame) -> list[str]:
    settings, problems = study.explaining, list[str]()
    with problems_in(problems):
        cases = choose_cases(samples, settings.pairs, settings.images, 1, settings.split)
        if cases["group_id"].nunique() < FEWEST_GROUPS:
            log.warning("Too few images are explained for a verdict. Raise explanations.images.")
        if len(cases) > MANY_CASES:
            log.warning("Each run explains %d cases. explanations.pairs names fewer.", len(cases))
    with problems_in(problems):
        rates = [Rates(rate, 0) for rate in settings.inject_p]
        require_reachable(samples, rates, study.shortcut.marked_class)
    if marker := settings.planted(study.shortcut):
        with problems_in(problems):
            decal_of(marker, study.dataset.image_size)
    return problems


def _graph_problems(study: Study, samples: pd.DataFrame) -> list[str]:
    problems: list[str] = []
    for name, node in study.nodes.items():
        with problems_in(problems):
            variables_of(samples, {name: node})
    for intervention in study.interventions if not problems else []:
        with problems_in(problems):
            new_values(samples, study.nodes, intervention, study.counterfactuals.split, study.seed)
    return problems


def _require_domains(
    study: Study, audits: Collection[Audit], samples: pd.DataFrame, shift: Shift
) -> None:
    source = source_rows(samples, shift)
    if "stress" in audits or "oodselect" in audits:
        trained = set(labelled(source, "train")["class_name"])
        if absent := [name for name in class_names(samples) if name not in trained]:
            raise AuditError(
                f"The source of the shift {shift.key} has no training image of the class "
                f"{listing(absent)}. Choose a larger source, or leave the class out."
            )
    if "stress" in audits:
        require_forecastable(study, samples, shift)
