"""What the review needs of the data, checked before any job starts."""

import pandas as pd

from shortcut_audit.audits.review.audit import ReviewAudit
from shortcut_audit.audits.review.evaluation import EvaluationSet
from shortcut_audit.core.errors import problems_in
from shortcut_audit.core.tasks import Task
from shortcut_audit.data.discovered import rank_in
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
    discovered = [name for name in reviewed or [] if rank_in(name) and name not in samples]
    if discovered and "discovery" not in study.planned_audits:
        messages.append(
            f"review.attributes has {discovered[0]!r}, a candidate of discovery, which does not "
            "run. Add `discovery` to `audits` and give a model that can be run, or remove the name."
        )
    reviewed = reviewed and [name for name in reviewed if name not in discovered]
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
