"""A task's probabilities, from a table of predictions that may hold several tasks."""

import pandas as pd

from shortcut_audit.core.metrics import Floats
from shortcut_audit.core.predictions import probabilities_in
from shortcut_audit.core.tasks import with_complement
from shortcut_audit.data.samples import task_names


def task_probabilities(predictions: pd.DataFrame, rows: pd.DataFrame, task: str | None) -> Floats:
    """`rows` are some of the samples, with all their columns."""
    scores = probabilities_in(predictions, rows)
    return with_complement(scores[:, task_names(rows).index(task)]) if task else scores
