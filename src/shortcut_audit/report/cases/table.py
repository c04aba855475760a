"""A row for each model, task and test image."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from shortcut_audit.core.links import counterfactuals_of
from shortcut_audit.core.storage import Frames
from shortcut_audit.core.tasks import Task
from shortcut_audit.data.discovered import as_attributes
from shortcut_audit.data.samples import for_task, tasks_of, tested
from shortcut_audit.data.scores import task_probabilities
from shortcut_audit.data.splits import attribute_names

COLUMNS = dict.fromkeys(["model", "task", "sample_id", "path", "group_id"], "str")
COLUMNS |= {"label": "Int64", "class_name": "str", "score": "float64", "threshold": "float64"}
COLUMNS |= {"decision": "Int64", "predicted": "str", "correct": "boolean", "flips": "object"}


@dataclass(frozen=True)
class Scored:
    """What the review has of one model."""

    clean: pd.DataFrame
    edited: Frames
    # The operating point of each task, under the task's name or None.
    thresholds: Mapping[str | None, float]
    # The members of discovery's candidates.
    members: pd.DataFrame | None


def cases_table(samples: pd.DataFrame, model: str, scored: Scored) -> pd.DataFrame:
    rows, edited, parts = tested(samples), dict(scored.edited), []
    rows = rows[rows["sample_id"].isin(scored.clean["sample_id"])]
    for task in tasks_of(samples, None):
        decided = Task(task.classes, scored.thresholds.get(task.name), task.name)
        parts.append(_of_task(rows, decided, scored.clean, edited).assign(model=model))
    others = rows[attribute_names(samples)]
    if scored.members is not None:
        others = others.join(as_attributes(scored.members, rows))
    table = pd.concat(parts)
    others = others.rename(columns={name: f"{name}_attribute" for name in table})
    table = table.join(others).reset_index(drop=True)
    return table[[*COLUMNS, *(name for name in table if name not in COLUMNS)]].astype(COLUMNS)


def _of_task(rows: pd.DataFrame, task: Task, clean: pd.DataFrame, edited: Frames) -> pd.DataFrame:
    rows = for_task(rows, task.name)
    probabilities = task_probabilities(clean, rows, task.name)
    decisions = task.decide(probabilities)
    table = rows[["sample_id", "path", "group_id", "label", "class_name"]].assign(
        task=task.name,
        score=probabilities[:, 1] if task.is_binary else probabilities.max(axis=1),
        threshold=task.threshold,
        decision=decisions,
        predicted=np.array(task.classes)[decisions],
        correct=rows["label"] == decisions,
        flips=_flips(rows, task, pd.Series(decisions, rows.index), edited),
    )
    return table.join(pd.DataFrame(probabilities, rows.index).add_prefix("p_"))


def _flips(rows: pd.DataFrame, task: Task, decisions: pd.Series, edited: Frames) -> list[list[str]]:
    """Lists for each image the edits that change its decision, of those that it was given."""
    flips: dict[int, dict[str, None]] = {row: {} for row in rows.index}
    for name, predictions in edited.items():
        shown = rows[rows["sample_id"].isin(predictions["sample_id"])]
        changed = (
            task.decide(task_probabilities(predictions, shown, task.name)) != decisions[shown.index]
        )
        folder, *attribute = name.split("/")
        for row in shown.index[changed]:
            flips[row][counterfactuals_of(attribute[0]) if attribute else folder] = None
    return list(map(list, flips.values()))
