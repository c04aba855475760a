"""Measures one model within and between the looks of each class and task."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import groupby

import numpy as np
import pandas as pd

from shortcut_audit.audits.acquisition.criteria import finding_of
from shortcut_audit.audits.acquisition.division import Division
from shortcut_audit.audits.acquisition.results import DIVISION_COLUMNS, LOOK_COLUMNS, Adjusted
from shortcut_audit.audits.outcomes import Judged, Outcome, outcomes_of
from shortcut_audit.core.errors import listing
from shortcut_audit.core.estimates import TOO_FEW, Estimate, Increasing
from shortcut_audit.core.findings import Finding, Unexamined
from shortcut_audit.core.limits import Criteria
from shortcut_audit.core.metrics import Floats, Integers, area_under_roc
from shortcut_audit.core.summaries import Row, typed_table
from shortcut_audit.data.cohort import Cohort
from shortcut_audit.models.classifier import Classifier

# Looks are sought only where each side has this many groups.
FEWEST_GROUPS = 10
QUESTION = "How much of the AUC comes from how the images were taken"


def run(cohort: Cohort, classifier: Classifier, settings: Criteria) -> Adjusted:
    estimates, findings, unexamined = list[Estimate](), list[Finding](), list[Unexamined]()
    rows, looks = list[Row](), [pd.DataFrame()]
    scores, samples = classifier.scores[cohort.test_rows], cohort.samples.iloc[cohort.test_rows]
    groups = pd.factorize(cohort.groups.iloc[cohort.test_rows], sort=True)[0]
    tasks = classifier.tasks(cohort)
    if not len(cohort.images):
        unexamined, tasks = [Unexamined(f"{QUESTION}.", "Give the images too.")], []
    for task, outcomes in groupby(outcomes_of(samples, tasks, scores, settings), lambda o: o.task):
        divisions, rare = list[Division](), list[str]()
        for outcome in outcomes:
            if _has_enough(outcome, groups):
                divisions.append(Division(cohort, outcome, scores, groups, settings))
            else:
                rare.append(outcome.keys["class_name"])
        estimates += (own for division in divisions for own in division.estimates.values())
        rows += (division.row() for division in divisions)
        looks += (division.table() for division in divisions)
        findings += [finding_of(divisions)] if divisions else []
        if rare:
            which = "" if task.is_binary else f", for {listing(rare, 5)}"
            what = f"{QUESTION}{which}: a class has fewer than {FEWEST_GROUPS} patients."
            unexamined.append(Unexamined(what, "Add test images.", task=task.name))
            estimates.append(Estimate("adjusted_auc", 0, None, TOO_FEW, {"task": task.name}))
        elif not task.is_binary:
            estimates.append(_over_classes(divisions, scores))
    return Adjusted(
        **vars(Judged.of(classifier.name, estimates, findings, unexamined)),
        divisions=typed_table(rows, DIVISION_COLUMNS).assign(model=classifier.name),
        looks=typed_table(pd.concat(looks), LOOK_COLUMNS).assign(model=classifier.name),
    )


def _has_enough(outcome: Outcome, groups: Integers) -> bool:
    return all(len(np.unique(groups[outcome.sides == side])) >= FEWEST_GROUPS for side in (0, 1))


def _over_classes(divisions: Sequence[Division], scores: Floats) -> Estimate:
    """Moves the AUC over all pairs of classes by the mean of the classes' adjustments."""
    classes = [division.estimates["adjusted_auc"] for division in divisions]
    if lacking := next((estimate for estimate in classes if estimate.reason), None):
        return replace(lacking, keys={})
    labels = divisions[0].outcome.labels
    known = labels[labels >= 0]
    (overall,) = area_under_roc(1 / np.bincount(known)[None, known], known, scores[labels >= 0])
    offset = overall - np.mean([division.plain["auc"] for division in divisions])
    statistics = [estimate.statistic for estimate in classes if estimate.statistic]
    mean = Increasing(lambda *values: min(offset + np.mean(values), 1), statistics)
    return Estimate("adjusted_auc", len(known), mean)
