"""Runs a model on the original and the edited test images, for a study and for `audit`."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray

from shortcut_audit.audits.review.sampling import PROBED_IMAGES, sampled_rows
from shortcut_audit.core.errors import AuditError
from shortcut_audit.core.predictions import CLEAN, custom_name, predictions_table
from shortcut_audit.data.conditions import Condition, Edit, to_uint8
from shortcut_audit.edits.config.markers import Marker
from shortcut_audit.edits.config.perturbations import EditSpec
from shortcut_audit.edits.custom import edits_of
from shortcut_audit.edits.markers import marker_edits
from shortcut_audit.models.classifier import Classifier
from shortcut_audit.models.prediction import features_of, predict

CPU = torch.device("cpu")


def probed_features(
    classifier: Classifier, samples: pd.DataFrame, images: NDArray[np.uint8]
) -> NDArray[np.float32]:
    rows = sampled_rows(samples, PROBED_IMAGES).index.to_numpy()
    return features_of(classifier, Condition(images, rows)).numpy()


def edited_conditions(
    samples: pd.DataFrame,
    images: NDArray[np.uint8],
    markers: list[Marker],
    tests: Mapping[str, EditSpec | Callable[[torch.Tensor], Any]],
    count: int,
    seed: int,
) -> dict[str, Condition]:
    """The same `count` test images as they are, and under each marker and edit."""
    rows = sampled_rows(samples, count).index.to_numpy()
    numbers = pd.Index(rows).get_indexer

    def by_number(edit: Edit) -> Edit:
        """An image's noise follows from its place in the sample, which is the same in `audit`."""
        return lambda batch, batch_rows: edit(batch, numbers(batch_rows))

    edits: dict[str, Edit | None] = {**marker_edits(markers, samples)}
    edits |= {name: by_number(edit) for name, edit in edits_of(tests, seed).items()}
    conditions = {name: Condition(images, rows, edit) for name, edit in edits.items()}
    for name in (name for name in tests if name.startswith(custom_name(""))):
        _require_a_change(name, conditions[CLEAN], conditions[name])
    return conditions


def edited_predictions(
    classifier: Classifier, samples: pd.DataFrame, conditions: Mapping[str, Condition]
) -> dict[str, pd.DataFrame]:
    return {
        name: predictions_table(samples.loc[condition.rows], predict(classifier, condition))
        for name, condition in conditions.items()
        if name != CLEAN
    }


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
