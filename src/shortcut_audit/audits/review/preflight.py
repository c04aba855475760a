"""What the review needs of the data, checked before any job starts."""

import pandas as pd

from shortcut_audit.audits.review.audit import ReviewAudit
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
from shortcut_audit.data.training_table import seen_in_training


def problems(audit: ReviewAudit, samples: pd.DataFrame) -> list[str]:
    study, messages, reviewed = audit.study, list[str](), audit.settings.attributes
    for name in [*(reviewed or []), *audit.settings.categorical, *audit.counterfactual_specs]:
        with problems_in(messages):
            attribute(samples, name)
    for name, values in study.requirements.target.items():
        with problems_in(messages):
            spelled_as_in(attribute(samples, name), values)
    classes = class_names(samples)
    with problems_in(messages):
        study.requirements.require_known(
            [Task(tuple(classes), name=task) for task in each_task(samples)]
        )
    if not messages:
        with problems_in(messages):
            EvaluationSet.of(samples, study.seed, reviewed, audit.settings.categorical)
    if reviewed is not None and (unused := set(audit.settings.redraw or []) - set(reviewed)):
        messages.append(f"review.redraw has {min(unused)!r}. Add it to review.attributes too.")
    for task in each_task(samples):
        if labelled(for_task(samples, task), "test")["label"].nunique() < 2:
            what = f"The task {task!r}" if task else "A review"
            messages.append(
                f"{what} needs labelled test images of two classes or more. Add labels."
            )
    for model in study.external:
        if model.threshold is not None and len(classes) > 2:
            messages.append(
                "A threshold separates two classes, and the dataset has more. "
                f"Remove the threshold of {model.name}."
            )
        if model.trained_on:
            with problems_in(messages):
                seen_in_training(samples, study.dataset.source, model.trained_on)
    return messages
