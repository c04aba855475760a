"""Runs a network on edited test images, for the robustness checks and for heat maps."""

import math
from dataclasses import replace

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from shortcut_audit.audits.protocol import CasePictures
from shortcut_audit.audits.review.config import Editing, HeatMapSettings
from shortcut_audit.audits.review.results import EditedScores
from shortcut_audit.audits.review.stopping import EditedSample, score_until_settled
from shortcut_audit.core.errors import AuditError
from shortcut_audit.core.metrics import Floats
from shortcut_audit.core.pictures import LONGEST_SIDE, under_heat
from shortcut_audit.core.predictions import CLEAN, custom_name
from shortcut_audit.data.cohort import Cohort
from shortcut_audit.data.conditions import Condition, Edit, Rows, to_uint8
from shortcut_audit.data.samples import sampled_rows
from shortcut_audit.edits.markers import marker_edits
from shortcut_audit.edits.masks import NO_MASKS, Masks
from shortcut_audit.edits.perturbations import Perturbation, edits_of
from shortcut_audit.edits.spread import MEASURED_IMAGES, measure_spread
from shortcut_audit.models.devices import CPU
from shortcut_audit.models.forward_pass import NetworkClassifier
from shortcut_audit.models.heat_maps import enlarged, grad_cam, occlusion
from shortcut_audit.models.prediction import predict
from shortcut_audit.models.torch_classifier import TorchClassifier

# Occlusion takes many passes, so it maps this many times fewer images.
OCCLUSION_COST = 10


def edited_scores(cohort: Cohort, classifier: NetworkClassifier, settings: Editing) -> EditedScores:
    """Each edit gets the images that it takes to settle its check, or all without `stop_early`."""
    measured = sampled_rows(cohort.samples, MEASURED_IMAGES).index.to_numpy()
    spread = measure_spread(classifier.images, measured, settings.undeclared)
    settings = settings.model_copy(update={"tests": settings.tests | spread.tests})
    masks = Masks(cohort.masks, classifier.network.zooms)
    conditions = edited_conditions(cohort.samples, classifier.images, settings, masks)
    rows, tests = conditions[CLEAN].rows, [test for test in conditions if test != CLEAN]

    def score(test: str, positions: Rows) -> Floats:
        condition = replace(conditions[test], rows=rows[positions])
        if condition.edit is None:
            return classifier.scores[condition.rows]
        return predict(classifier.network, condition)

    edited = EditedSample(cohort.samples.loc[rows], score)
    if settings.stop_early:
        score_until_settled(edited, tests, cohort, classifier, settings, spread)
    else:
        for test in tests:
            edited.extend(test, len(rows))
    examples = {name: to_uint8(own.batch(np.arange(1), CPU)) for name, own in conditions.items()}
    return EditedScores({test: edited.predictions(test) for test in tests}, examples, spread)


def edited_conditions(
    samples: pd.DataFrame, images: NDArray[np.uint8], settings: Editing, masks: Masks = NO_MASKS
) -> dict[str, Condition]:
    """The same test images as they are, and under each marker and edit.

    A perturbation that leaves these images as they are has no edit, and needs no pass.
    """
    rows = sampled_rows(samples, settings.images).index.to_numpy()
    numbers = pd.Index(rows).get_indexer

    def by_number(edit: Edit) -> Edit:
        """An image's noise follows from its place in the sample, which is the same in `audit`."""
        return lambda batch, batch_rows: edit(batch, numbers(batch_rows))

    edits: dict[str, Edit | None] = {**marker_edits(settings.markers, samples)}
    for name, edit in edits_of(settings.tests, settings.seed, masks[rows]).items():
        is_idle = isinstance(edit, Perturbation) and edit.is_idle(images.shape[1])
        edits[name] = None if is_idle else by_number(edit)
    conditions = {name: Condition(images, rows, edit) for name, edit in edits.items()}
    for name in (name for name in settings.tests if name.startswith(custom_name(""))):
        _require_a_change(name, conditions[CLEAN], conditions[name])
    return conditions


def _require_a_change(name: str, clean: Condition, edited: Condition) -> None:
    """Every model would pass an edit that does nothing."""
    pairs = ((to_uint8(c.batch(block, CPU)) for c in (clean, edited)) for block in clean.in_order())
    if all(np.array_equal(before, after) for before, after in pairs):
        raise AuditError(
            f"The edit {name.removeprefix(custom_name(''))} changes none of the {len(clean)} test "
            "images that it is given. Return the edited images, or make the edit stronger."
        )


def map_cases(
    cohort: Cohort, classifier: NetworkClassifier, cases: pd.DataFrame, settings: HeatMapSettings
) -> CasePictures:
    """Draws heat maps for the model's most confident mistakes, and for some random cases."""
    has_layers = settings.has_layers and not cohort.has_tasks
    chosen = _chosen(cases, math.ceil(settings.count / (1 if has_layers else OCCLUSION_COST)))
    # With two classes, the map is always of the second.
    outputs = chosen["decision"].mask(chosen["threshold"].notna(), 1)
    chosen = chosen[["task"]].assign(
        row=cohort.rows_of(chosen),
        model=classifier.name,
        output=chosen["task"].map(cohort.outputs.index) if cohort.has_tasks else outputs,
    )
    chosen = chosen.sort_values("output", kind="stable", ignore_index=True)
    method = "Grad-CAM" if has_layers else "Occlusion"
    names = (cohort.outputs[output] for output in chosen["output"])
    chosen["caption"] = [f"{method}: the evidence for “{name}” is bright" for name in names]
    if chosen.empty:
        return CasePictures(chosen, np.empty(0, np.uint8))
    step = math.ceil(classifier.images.shape[-1] / LONGEST_SIDE)
    shown = classifier.images[chosen["row"].to_numpy()][..., ::step, ::step]
    heat = enlarged(
        _maps(classifier.network, classifier.images, chosen, has_layers), shown.shape[-1]
    )
    return CasePictures(chosen, under_heat(shown, heat))


def _chosen(cases: pd.DataFrame, count: int) -> pd.DataFrame:
    wrong = cases[~cases["correct"].fillna(True)]
    sureness = wrong["score"].mask(
        wrong["threshold"].notna() & (wrong["decision"] == 0), 1 - wrong["score"]
    )
    turns = sureness.groupby([wrong["task"].fillna(""), wrong["label"]]).rank("first", False)
    surest = turns.sort_values(kind="stable").index[: -(-2 * count // 3)]
    return cases.loc[surest.append(cases.sort_values("sample_id").index).unique()[:count]]


def _maps(
    classifier: TorchClassifier, images: NDArray[np.uint8], chosen: pd.DataFrame, has_layers: bool
) -> NDArray[np.float32]:
    if not has_layers:
        maps = occlusion(classifier, Condition(images, chosen["row"].to_numpy()))
        return maps[np.arange(len(chosen)), chosen["output"].to_numpy(int)]
    parts = ((label, rows.to_numpy()) for label, rows in chosen.groupby("output")["row"])
    return np.concatenate([grad_cam(classifier, Condition(images, rows), n) for n, rows in parts])
