"""What a review keeps so that it can be compared with another model's, in pairs."""

from collections.abc import Iterable

import numpy as np
import pandas as pd

from shortcut_audit.audits.review.evaluation import EvaluationSet
from shortcut_audit.core.estimates import Change, Contrast, Estimate, Mean, Proportion
from shortcut_audit.core.metrics import Floats
from shortcut_audit.core.summaries import Row
from shortcut_audit.core.tasks import Task
from shortcut_audit.data.discovered import rank_in


def replicate_rows(estimates: Iterable[Estimate], task: Task) -> list[Row]:
    """The model's own estimates at its operating point, each with its resamples.

    A candidate of discovery holds other images in each model, so it cannot be paired.
    """
    rows = []
    for estimate in estimates:
        keys, statistic = estimate.keys, estimate.statistic
        is_shared = not any(
            rank_in(keys.get(key) or "") for key in ("attribute", "other_attribute")
        )
        is_own = (
            keys.get("threshold", task.threshold) == task.threshold
            and estimate.metric != "cramers_v"
        )
        if is_shared and is_own and isinstance(statistic, Mean | Contrast):
            groups = statistic.groups if isinstance(statistic, Proportion | Change) else estimate.n
            kept = {"replicates": statistic.replicates, "groups": int(np.min(groups))}
            rows.append(estimate.to_row() | kept | {"task": task.name})
    return rows


def decision_table(cases: EvaluationSet, task: Task, probabilities: Floats) -> pd.DataFrame:
    """Its index has each image's row in the table that it came from."""
    decided = {"class_name": cases.labels, "decision": task.decide(probabilities)}
    names = {column: np.take(task.classes, labels) for column, labels in decided.items()}
    return pd.DataFrame({"task": task.name} | names, cases.index).astype("str")
