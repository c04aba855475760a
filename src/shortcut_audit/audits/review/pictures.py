"""Further pictures of some cases: where the model finds its evidence, and what an edit does."""

import math
from collections.abc import Iterator
from typing import cast

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from shortcut_audit.audits.protocol import CasePictures
from shortcut_audit.audits.review.config import ReviewSettings
from shortcut_audit.audits.review.inference import edit_conditions, shown_under
from shortcut_audit.core.links import EDIT_CHECKS
from shortcut_audit.core.pictures import LONGEST_SIDE, under_heat
from shortcut_audit.data.cohort import Cohort
from shortcut_audit.data.conditions import Condition
from shortcut_audit.edits.config import perturbation_in
from shortcut_audit.edits.words import edit_words
from shortcut_audit.models.cases.canvas import Canvas
from shortcut_audit.models.forward_pass import NetworkClassifier
from shortcut_audit.models.heat_maps import CELLS, enlarged, grad_cam, occlusion, telling_depths
from shortcut_audit.models.torch_classifier import TorchClassifier

# Occlusion takes a pass for each cell, so it maps this many times fewer images.
OCCLUSION_COST = CELLS**2
# Of 255, a map whose peak is lower shows next to nothing.
FAINT = 25


def case_pictures(
    cohort: Cohort,
    classifier: NetworkClassifier,
    cases: pd.DataFrame,
    findings: pd.DataFrame,
    settings: ReviewSettings,
) -> CasePictures:
    maps = _heat_maps(cohort, classifier, cases, settings)
    flips = _flips(cases, findings, settings)
    if flips.empty:
        return maps
    flips = flips.assign(row=cohort.rows_of(flips), model=classifier.name)
    rows, known = cohort.units.images_of(flips["row"].unique()), settings.editing.tests
    # An edit at the edge of the real images' spread is known by its name alone.
    tests = {test: own for test in flips["edit"] if (own := known.get(test, perturbation_in(test)))}
    editing = settings.editing.model_copy(update={"tests": tests})
    conditions = edit_conditions(cohort, classifier, rows, editing)
    places = zip(flips["edit"], pd.Index(rows).get_indexer(flips["row"]), strict=True)
    edited = _small(np.vstack([shown_under(conditions[test], place) for test, place in places]))
    flips = flips.drop(columns="sample_id").assign(caption="With " + flips["edit"].map(edit_words))
    images = np.vstack([np.repeat(own, 3 // own.shape[1], 1) for own in (maps.images, edited)])
    return CasePictures(pd.concat([maps.rows, flips], ignore_index=True), images)


def _flips(cases: pd.DataFrame, findings: pd.DataFrame, settings: ReviewSettings) -> pd.DataFrame:
    """Lists cases whose decision changes under an edit that a finding names, the worst first."""
    flips = cases[["sample_id", "task", "flips"]].explode("flips").rename(columns={"flips": "edit"})
    named = findings[findings["check"].isin(EDIT_CHECKS)][["task", "test"]].dropna(subset="test")
    named = named.rename(columns={"test": "edit"}).drop_duplicates()
    return named.merge(flips.astype("str")).head(settings.heat_maps)


def _small(images: NDArray[np.uint8]) -> NDArray[np.uint8]:
    step = math.ceil(images.shape[-1] / LONGEST_SIDE)
    return images[..., ::step, ::step]


def _heat_maps(
    cohort: Cohort, classifier: NetworkClassifier, cases: pd.DataFrame, settings: ReviewSettings
) -> CasePictures:
    """Draws heat maps for the model's most confident mistakes, and for some random cases."""
    has_layers = settings.has_layers and not cohort.has_tasks
    count = math.ceil(settings.heat_maps / (1 if has_layers else OCCLUSION_COST))
    chosen = _chosen(cases[cases["_labelled"]], count)
    # With two classes, the map is always of the second.
    outputs = chosen["decision"].mask(chosen["threshold"].notna(), 1)
    chosen = chosen[["task"]].assign(
        row=cohort.rows_of(chosen),
        model=classifier.name,
        output=chosen["task"].map(cohort.outputs.index) if cohort.has_tasks else outputs,
    )
    chosen = chosen.sort_values("output", kind="stable", ignore_index=True)
    if chosen.empty:
        return CasePictures(chosen.assign(caption=""), np.empty(0, np.uint8))
    network, units = classifier.network, cohort.units
    # A unit is shown by the image that decides it.
    groups = chosen.groupby("output")["row"]
    shown = {
        output: Condition(classifier.images, units.deciding(classifier.scores[:, output])[rows])
        for output, rows in groups
    }
    names = [cohort.outputs[output] for output in chosen["output"]]
    if network.cases and network.cases.thicknesses is not None:
        slices = [pair for output, own in shown.items() for pair in _slices(network, own, output)]
        captions = [
            f"{place} matters most for “{n}”" for (place, _), n in zip(slices, names, strict=True)
        ]
        images = _small(np.vstack([own for _, own in slices]))
        return CasePictures(chosen.assign(caption=captions), images)
    images = np.vstack([_small(own.images[own.rows]) for own in shown.values()])
    maps = [
        grad_cam(network, own, output) if has_layers else occlusion(network, own)[:, output]
        for output, own in shown.items()
    ]
    heat = enlarged(np.concatenate(maps), images.shape[-1])
    method = "Grad-CAM" if has_layers else "Occlusion"
    captions = [
        f"{method}: the evidence for “{name}” is bright, on one scale for all cases"
        if own.max() >= FAINT
        else f"{method}: there is hardly any evidence for “{name}”"
        for name, own in zip(names, heat, strict=True)
    ]
    return CasePictures(chosen.assign(caption=captions), under_heat(images, heat))


def _slices(
    network: TorchClassifier, condition: Condition, output: int
) -> Iterator[tuple[str, NDArray[np.uint8]]]:
    """Yields the slice of each volume that moves the output most, with its number."""
    canvas = cast(Canvas, condition.images)
    for row, depth in zip(condition.rows, telling_depths(network, condition, output), strict=True):
        slices = canvas[canvas.all_slices(row)]
        number = int(depth * len(slices))
        yield f"Slice {number + 1} of {len(slices)}", slices[[number]]


def _chosen(cases: pd.DataFrame, count: int) -> pd.DataFrame:
    wrong = cases[~cases["correct"].fillna(True)]
    is_negative = wrong["threshold"].notna() & (wrong["decision"] == 0)
    sureness = wrong["score"].mask(is_negative, 1 - wrong["score"])
    turns = sureness.groupby([wrong["task"].fillna(""), wrong["label"]]).rank("first", False)
    surest = turns.sort_values(kind="stable").index[: math.ceil(2 * count / 3)]
    return cases.loc[surest.append(cases.sort_values("sample_id").index).unique()[:count]]
