"""What the review needs of the data, checked before any job starts."""

import pandas as pd

from shortcut_audit.audits.review.evaluation import EvaluationSet
from shortcut_audit.core.errors import problems_in
from shortcut_audit.core.tasks import Task
from shortcut_audit.data.samples import (
    attribute,
    class_names,
    each_task,
    for_task,
    labelled,
    spelled_as_in,
)
from shortcut_audit.data.training_table import met_in_training
from shortcut_audit.study.schema import Study


def review_problems(study: Study, samples: pd.DataFrame) -> list[str]:
    problems, named = list[str](), study.review.attributes
    for name in [*(named or []), *study.review.categorical, *study.redrawn]:
        with problems_in(problems):
            attribute(samples, name)
    for name, values in study.requirements.target.items():
        with problems_in(problems):
            spelled_as_in(attribute(samples, name), values)
    classes = class_names(samples)
    with problems_in(problems):
        study.requirements.require_known(
            [Task(tuple(classes), name=task) for task in each_task(samples)]
        )
    if not problems:
        with problems_in(problems):
            EvaluationSet.of(samples, study.seed, named, study.review.categorical)
    if named is not None and (unused := set(study.review.redraw or []) - set(named)):
        problems.append(f"review.redraw has {min(unused)!r}. Add it to review.attributes too.")
    for task in each_task(samples):
        if labelled(for_task(samples, task), "test")["label"].nunique() < 2:
            what = f"The task {task!r}" if task else "A review"
            problems.append(
                f"{what} needs labelled test images of two classes or more. Add labels."
            )
    for model in study.finished:
        if model.threshold is not None and len(classes) > 2:
            problems.append(
                f"A threshold parts two classes, and there are more: remove that of {model.name}."
            )
        if model.trained_on:
            with problems_in(problems):
                met_in_training(samples, study.dataset.source, model.trained_on)
    return problems
