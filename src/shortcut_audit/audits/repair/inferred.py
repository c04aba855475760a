"""Stands in for a column that nobody has recorded: by the images' looks, or by a candidate."""

import numpy as np
import pandas as pd

from shortcut_audit.audits.repair.results import LOOK
from shortcut_audit.audits.repair.splits import Splits
from shortcut_audit.core.errors import AuditError
from shortcut_audit.core.tasks import Task
from shortcut_audit.data.cohort import Cohort
from shortcut_audit.data.discovered import ACQUISITION
from shortcut_audit.data.looks import looks_in
from shortcut_audit.data.samples import labels_of
from shortcut_audit.models.classifier import Classifier


def inferred_columns(
    name: str, cohort: Cohort, classifier: Classifier, splits: Splits, task: Task
) -> dict[str, pd.Series]:
    if name != ACQUISITION:
        if name not in (candidates := classifier.discovered(cohort)):
            raise AuditError(
                f"Discovery found no candidate {name} in this model. Take the name from its table "
                "of candidates."
            )
        return {name: candidates[name]}
    if not len(cohort.images):
        raise AuditError("The looks are found in the images. Give them beside the embeddings.")
    if task.is_binary:
        return {LOOK: _looks(cohort, splits, 1)}
    return {f"{LOOK} for “{task.classes[n]}”": _looks(cohort, splits, n) for n in task.positives}


def _looks(cohort: Cohort, splits: Splits, label: int) -> pd.Series:
    """Half of the images are too few to keep the looks distinct, so they are found in all."""
    rows = pd.concat([splits.development, splits.test]).sort_index()
    appearance = cohort.appearance[np.searchsorted(cohort.test_rows, rows.index)]
    looks = looks_in(appearance, labels_of(rows) == label, pd.factorize(rows["group_id"])[0])[0]
    return pd.Series(np.where(looks.chances > 0.5, "of positives", "of negatives"), rows.index)
