"""A row for each model, task and test image, or for each unit of images."""

from dataclasses import replace

import numpy as np
import pandas as pd

from shortcut_audit.core.links import counterfactuals_of
from shortcut_audit.core.metrics import Floats
from shortcut_audit.core.predictions import predictions_table, scores_in
from shortcut_audit.core.storage import PredictionTables
from shortcut_audit.core.summaries import Row
from shortcut_audit.core.tasks import Task
from shortcut_audit.data.cohort import Cohort
from shortcut_audit.data.samples import has_label
from shortcut_audit.models.classifier import Classifier

COLUMNS = dict.fromkeys(["model", "task", "sample_id", "path", "group_id"], "str")
COLUMNS |= {"label": "Int64", "class_name": "str", "score": "float64", "threshold": "float64"}
COLUMNS |= {"decision": "Int64", "predicted": "str", "correct": "boolean", "flips": "object"}


def cases_table(
    cohort: Cohort,
    classifier: Classifier,
    summary: pd.DataFrame,
    edited: PredictionTables | None = None,
) -> pd.DataFrame:
    """The review's `summary` has the threshold at which each task was judged."""
    points = summary.dropna(subset="threshold").groupby(summary["task"].fillna(""))["threshold"]
    tables = {name: of_units(cohort, table) for name, table in (edited or {}).items()}
    cohort, classifier = cohort.by_unit, classifier.by_unit(cohort)
    thresholds, parts = points.first(), []
    for task in cohort.tasks:
        point = replace(task, threshold=thresholds.get(task.name or ""))
        table = task_cases(cohort, classifier.scores, point)
        table["_edited"] = _versions(cohort, point, tables)
        table["flips"] = [
            list(dict.fromkeys(own["edit"] for own in listed if own["decision"] != decision))
            for listed, decision in zip(table["_edited"], table["decision"], strict=True)
        ]
        parts.append(table.loc[cohort.test_rows].dropna(subset="score"))
    table = pd.concat(parts).assign(model=classifier.name)
    table = table.assign(_labelled=has_label(cohort.samples)[table.index])
    others = pd.concat([cohort.attributes, classifier.discovered(cohort)], axis=1)
    others = others.rename(columns={name: f"{name}_attribute" for name in table})
    table = table.join(others).reset_index(drop=True)
    return table[[*COLUMNS, *(name for name in table if name not in COLUMNS)]].astype(COLUMNS)


def published(cases: pd.DataFrame) -> pd.DataFrame:
    """Leaves out what only the pages use: the cases without any label, and the edited scores."""
    return cases[cases["_labelled"]].drop(columns=["_labelled", "_edited"]).reset_index(drop=True)


def of_units(cohort: Cohort, predictions: pd.DataFrame) -> pd.DataFrame:
    """Combines a table of predictions into one row for each unit, under its first image."""
    if not cohort.units.aggregate:
        return predictions
    rows = cohort.rows_of(predictions)
    units = cohort.units.among(rows)
    scores = units.scores(scores_in(predictions), cohort.has_tasks)[units.is_first]
    return predictions_table(cohort.samples.iloc[cohort.units.firsts[rows[units.is_first]]], scores)


def shown_scores(probabilities: Floats) -> Floats:
    """Returns the probability of the second of two classes, or else the largest."""
    return probabilities[:, 1] if probabilities.shape[1] == 2 else probabilities.max(axis=1)


def task_cases(cohort: Cohort, scores: Floats, task: Task) -> pd.DataFrame:
    """Returns each sample's label and decision. Its score is missing if the model gave none."""
    probabilities, labels = cohort.task_scores(scores, task), cohort.labels(task)
    decisions, names = task.decide(probabilities), np.array([*task.classes, None])
    known = pd.Series(labels, dtype="Int64").where(labels >= 0)
    table = cohort.samples[["sample_id", "path"]].assign(
        group_id=cohort.samples["group_id"] if cohort.group_names is None else cohort.group_names,
        label=known,
        class_name=names[labels],
        task=task.name,
        score=shown_scores(probabilities),
        threshold=task.threshold,
        decision=decisions,
        predicted=names[decisions],
        correct=known == decisions,
    )
    return table.join(pd.DataFrame(probabilities).add_prefix("p_"))


def _versions(cohort: Cohort, task: Task, edited: PredictionTables) -> list[list[Row]]:
    """Lists for each image the edits that it was given, each with its score and its decision."""
    versions: list[list[Row]] = [[] for _ in range(len(cohort))]
    for name, predictions in sorted(edited.items(), key=lambda pair: pair[0]):
        folder, *attribute = name.split("/")
        edit = counterfactuals_of(attribute[0]) if attribute else folder
        scores = cohort.task_scores(scores_in(predictions), task)
        columns = cohort.rows_of(predictions), shown_scores(scores), task.decide(scores)
        for row, score, decision in zip(*(own.tolist() for own in columns), strict=True):
            versions[row].append({"edit": edit, "score": score, "decision": decision})
    return versions
