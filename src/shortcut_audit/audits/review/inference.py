"""Runs a model on the edited test images, for a study and for `audit`."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray

from shortcut_audit.audits.review.sampling import sampled_rows
from shortcut_audit.audits.review.stopping import Looks, Stopping
from shortcut_audit.core.errors import AuditError
from shortcut_audit.core.metrics import Floats
from shortcut_audit.core.predictions import CLEAN, custom_name, probabilities_in
from shortcut_audit.data.conditions import Condition, Edit, Rows, to_uint8
from shortcut_audit.edits.config import EditSpec, Marker
from shortcut_audit.edits.markers import marker_edits
from shortcut_audit.edits.perturbations import Perturbation, edits_of
from shortcut_audit.models.classifier import TorchClassifier
from shortcut_audit.models.devices import CPU
from shortcut_audit.models.prediction import predict


def edited_conditions(
    samples: pd.DataFrame,
    images: NDArray[np.uint8],
    markers: list[Marker],
    tests: Mapping[str, EditSpec | Callable[[torch.Tensor], Any]],
    count: int,
    seed: int,
) -> dict[str, Condition]:
    """The same `count` test images as they are, and under each marker and edit.

    A perturbation that leaves these images as they are has no edit, and needs no pass.
    """
    rows = sampled_rows(samples, count).index.to_numpy()
    numbers = pd.Index(rows).get_indexer

    def by_number(edit: Edit) -> Edit:
        """An image's noise follows from its place in the sample, which is the same in `audit`."""
        return lambda batch, batch_rows: edit(batch, numbers(batch_rows))

    edits: dict[str, Edit | None] = {**marker_edits(markers, samples)}
    for name, edit in edits_of(tests, seed).items():
        is_idle = isinstance(edit, Perturbation) and edit.is_idle(images.shape[1])
        edits[name] = None if is_idle else by_number(edit)
    conditions = {name: Condition(images, rows, edit) for name, edit in edits.items()}
    for name in (name for name in tests if name.startswith(custom_name(""))):
        _require_a_change(name, conditions[CLEAN], conditions[name])
    return conditions


def edited_predictions(
    classifier: TorchClassifier,
    samples: pd.DataFrame,
    clean: pd.DataFrame,
    conditions: Mapping[str, Condition],
    stopping: Stopping | None,
) -> dict[str, pd.DataFrame]:
    """Each test has the images that it took to settle its check, or all without `stopping`."""
    rows = conditions[CLEAN].rows

    def score(test: str, positions: Rows) -> Floats:
        condition = replace(conditions[test], rows=rows[positions])
        if condition.edit is None:
            return probabilities_in(clean, samples.loc[condition.rows])
        return predict(classifier, condition)

    tests = [test for test in conditions if test != CLEAN]
    looks = Looks(samples.loc[rows], score)
    if stopping:
        stopping.run(looks, tests)
    else:
        for test in tests:
            looks.extend(test, len(rows))
    return {test: looks.predictions(test) for test in tests}


def first_images(conditions: Mapping[str, Condition]) -> dict[str, NDArray[np.uint8]]:
    """One image under each condition, for the report."""
    return {
        name: to_uint8(condition.batch(np.arange(1), CPU)) for name, condition in conditions.items()
    }


def _require_a_change(name: str, clean: Condition, edited: Condition) -> None:
    """Every model would pass an edit that does nothing."""
    pairs = ((to_uint8(c.batch(block, CPU)) for c in (clean, edited)) for block in clean.in_order())
    if all(np.array_equal(before, after) for before, after in pairs):
        raise AuditError(
            f"The edit {name.removeprefix(custom_name(''))} changes none of the {len(clean)} test "
            "images that it is given. Return the edited images, or make the edit stronger."
        )
