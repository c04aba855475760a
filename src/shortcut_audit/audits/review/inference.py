"""Runs a network on edited test images, for the robustness checks."""

from dataclasses import replace
from typing import Any, cast

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from shortcut_audit.audits.review.config import Editing
from shortcut_audit.audits.review.further_inputs import OTHER_INPUTS, donors_among
from shortcut_audit.audits.review.results import EditedScores
from shortcut_audit.audits.review.stopping import EditedSample, score_until_settled
from shortcut_audit.core.errors import AuditError
from shortcut_audit.core.metrics import Floats
from shortcut_audit.core.predictions import CLEAN, custom_name
from shortcut_audit.data.cohort import Cohort
from shortcut_audit.data.conditions import Condition, Edit, Rows, to_uint8
from shortcut_audit.data.samples import sampled_rows
from shortcut_audit.edits.config import NO_SPREAD, Spread
from shortcut_audit.edits.markers import marker_edits
from shortcut_audit.edits.masks import Masks
from shortcut_audit.edits.perturbations import Perturbation, edits_of
from shortcut_audit.edits.spread import MEASURED_IMAGES, measure_spread
from shortcut_audit.models.cases.canvas import Canvas
from shortcut_audit.models.cases.cases import OtherInputs
from shortcut_audit.models.devices import CPU
from shortcut_audit.models.forward_pass import NetworkClassifier
from shortcut_audit.models.prediction import predict


def edited_scores(cohort: Cohort, classifier: NetworkClassifier, settings: Editing) -> EditedScores:
    """Each edit gets the units that it takes to settle its check, or all without `stop_early`."""
    units, counted, scored = cohort.units, cohort.by_unit, classifier.by_unit(cohort)
    sample = sampled_rows(counted.samples, settings.images)
    spread = _spread(cohort, classifier, settings)
    settings = settings.model_copy(update={"tests": settings.tests | spread.tests})
    firsts, cases = sample.index.to_numpy(), classifier.network.cases
    conditions = edit_conditions(cohort, classifier, units.images_of(firsts), settings)
    tests = [test for test in conditions if test != CLEAN]
    examples = {name: shown_under(own) for name, own in conditions.items() if tests}

    def score(test: str, positions: Rows) -> Floats:
        if conditions[test].edit is None:
            return scored.scores[firsts[positions]]
        rows = units.images_of(firsts[positions])
        probabilities = predict(classifier.network, replace(conditions[test], rows=rows))
        among = units.among(rows)
        return among.scores(probabilities, cohort.has_tasks)[among.is_first]

    edited = EditedSample(sample, score)
    if settings.stop_early and tests:
        score_until_settled(edited, tests, counted, scored, settings, spread)
    if cases and cases.inputs is not None:
        donors = np.arange(len(cohort))
        donors[firsts] = firsts[donors_among(len(firsts))]
        edit = OtherInputs(donors[units.firsts])
        conditions[OTHER_INPUTS] = replace(conditions[CLEAN], edit=edit)
    for test in conditions.keys() - {CLEAN, *(tests if settings.stop_early else [])}:
        edited.extend(test, len(sample))
    predictions = {test: edited.predictions(test) for test in conditions if test != CLEAN}
    return EditedScores(predictions, examples, spread)


def _spread(cohort: Cohort, classifier: NetworkClassifier, settings: Editing) -> Spread:
    rows = sampled_rows(cohort.samples, MEASURED_IMAGES).index.to_numpy()
    if not (cases := classifier.network.cases):
        return measure_spread(classifier.images, rows, settings.undeclared)
    if not cases.views:
        return NO_SPREAD
    first = cases.first_of(settings.views)
    return measure_spread(first, rows, settings.undeclared, cases.thicknesses)


def edit_conditions(
    cohort: Cohort, classifier: NetworkClassifier, rows: Rows, settings: Editing
) -> dict[str, Condition]:
    """The same test images as they are, and under each marker and edit.

    A perturbation that leaves these images as they are has no edit, and needs no pass.
    """
    images, network, numbers = classifier.images, classifier.network, pd.Index(rows).get_indexer

    def by_number(edit: Edit) -> Edit:
        """An image's noise follows from its place in the sample, which is the same in `audit`."""
        return lambda batch, batch_rows: edit(batch, numbers(batch_rows))

    edits: dict[str, Edit | None] = {**marker_edits(settings.markers, cohort.samples)}
    masks = Masks(cohort.masks, network.zooms)[rows]
    for name, edit in edits_of(settings.tests, settings.seed, masks).items():
        is_idle = isinstance(edit, Perturbation) and edit.is_idle(images.shape[1])
        edits[name] = None if is_idle else by_number(edit)
    conditions = {
        name: Condition(images, rows, edit and network.on_views(edit, settings.views))
        for name, edit in edits.items()
    }
    for name in (name for name in settings.tests if name.startswith(custom_name(""))):
        _require_a_change(name, conditions[CLEAN], conditions[name])
    return conditions


def shown_under(condition: Condition, position: int = 0) -> NDArray[np.uint8]:
    """Shows one image, or its middle slice once all its slices have been edited."""
    images, row = cast(Any, condition.images), condition.rows[position]
    rows = images.all_slices(row) if isinstance(images, Canvas) else np.array([row])
    slices = replace(condition, rows=rows).batch(np.arange(len(rows)), CPU)
    return to_uint8(slices[len(rows) // 2, None])


def _require_a_change(name: str, clean: Condition, edited: Condition) -> None:
    """Every model would pass an edit that does nothing."""
    blocks = clean.in_order()
    if isinstance(images := cast(Any, clean.images), Canvas):  # It may change other slices alone.
        blocks = (np.full(len(images.all_slices(row)), n) for n, row in enumerate(clean.rows))
    pairs = ((to_uint8(c.batch(block, CPU)) for c in (clean, edited)) for block in blocks)
    if all(np.array_equal(before, after) for before, after in pairs):
        raise AuditError(
            f"The edit {name.removeprefix(custom_name(''))} changes none of the {len(clean)} test "
            "images that it is given. Return the edited images, or make the edit stronger."
        )
