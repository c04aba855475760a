"""Measures one model within and between the looks of each class and task."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import groupby

import numpy as np
import pandas as pd

from shortcut_audit.audits.acquisition.criteria import finding_of
from shortcut_audit.audits.acquisition.division import FEWEST_GROUPS, Division
from shortcut_audit.audits.acquisition.results import DIVISION_COLUMNS, LOOK_COLUMNS, Adjusted
from shortcut_audit.audits.outcomes import Judged, outcomes_of
from shortcut_audit.core.bootstrap import Bootstrap
from shortcut_audit.core.errors import listing
from shortcut_audit.core.estimates import TOO_FEW, Estimate, Increasing
from shortcut_audit.core.findings import Finding, Unexamined
from shortcut_audit.core.limits import Criteria
from shortcut_audit.core.metrics import area_under_roc
from shortcut_audit.core.summaries import Row, typed_table
from shortcut_audit.data.cohort import Cohort
from shortcut_audit.models.classifier import Classifier

QUESTION = "How much of the AUC comes from how the images were taken"


def run(cohort: Cohort, classifier: Classifier, settings: Criteria) -> Adjusted:
    estimates, findings, unexamined = list[Estimate](), list[Finding](), list[Unexamined]()
    rows, looks = list[Row](), [pd.DataFrame()]
    scores, samples = classifier.scores[cohort.test_rows], cohort.samples.iloc[cohort.test_rows]
    groups = pd.factorize(cohort.groups.iloc[cohort.test_rows], sort=True)[0]
    bootstrap, tasks = Bootstrap(groups, settings.seed), classifier.tasks(cohort)
    if not len(cohort.images):
        unexamined, tasks = [Unexamined(f"{QUESTION}.", "Give the images too.")], []
    for task, outcomes in groupby(outcomes_of(samples, tasks, scores, settings), lambda o: o.task):
        known = scores, groups, bootstrap, settings.limits.acquisition
        every = [Division(cohort, outcome, *known) for outcome in outcomes]
        divisions = [division for division in every if division.has_enough]
        estimates += (own for division in divisions for own in division.estimates.values())
        rows += (division.row() for division in divisions)
        looks += (division.table() for division in divisions)
        findings += [finding_of(divisions, settings)] if divisions else []
        if rare := [own.outcome.keys["class_name"] for own in every if not own.has_enough]:
            which = "" if task.is_binary else f", for {listing(rare, 5)}"
            what = f"{QUESTION}{which}: a class has fewer than {FEWEST_GROUPS} patients."
            unexamined.append(Unexamined(what, "Add test images.", task=task.name))
            estimates.append(Estimate("adjusted_auc", 0, None, TOO_FEW, {"task": task.name}))
        elif not task.is_binary:
            estimates.append(_over_classes(divisions))
    return Adjusted(
        **vars(Judged.of(classifier.name, estimates, findings, unexamined)),
        divisions=typed_table(rows, DIVISION_COLUMNS).assign(model=classifier.name),
        looks=typed_table(pd.concat(looks), LOOK_COLUMNS).assign(model=classifier.name),
    )


def _over_classes(divisions: Sequence[Division]) -> Estimate:
    """Moves the AUC over all pairs of classes by the mean of the classes' adjustments."""
    classes = [division.estimates["adjusted_auc"] for division in divisions]
    if lacking := next((estimate for estimate in classes if estimate.reason), None):
        return replace(lacking, keys={})
    labels, scores = divisions[0].outcome.labels, divisions[0].scores
    known = labels[labels >= 0]
    (overall,) = area_under_roc(1 / np.bincount(known)[None, known], known, scores[labels >= 0])
    offset = overall - np.mean([division.plain["auc"] for division in divisions])
    statistics = [estimate.statistic for estimate in classes if estimate.statistic]
    mean = Increasing(lambda *values: min(offset + np.mean(values), 1), statistics)
    return Estimate("adjusted_auc", len(known), mean)
