"""Tables of simulated scores with a known truth."""

import numpy as np
import pandas as pd
from helpers import binary, samples_table

from shortcut_audit.api import audit_predictions
from shortcut_audit.audits.review.config import Scoring
from shortcut_audit.audits.review.review import ScoredTask
from shortcut_audit.audits.review.scoring import review_tasks
from shortcut_audit.audits.subgroups.evaluation import EvaluationSet
from shortcut_audit.core.results import AuditResult
from shortcut_audit.core.tasks import Task
from shortcut_audit.data.cohort import Cohort


def cohort(count, prevalence=0.5, sites="AB", seed=0):
    random = np.random.default_rng(seed)
    columns = {
        "y": (random.random(count) < prevalence).astype(int),
        "site": random.choice(list(sites), count),
        "sex": random.choice(["F", "M"], count),
        "age": random.integers(20, 90, count),
    }
    return pd.DataFrame(columns), random


def scored(table, random, sensitivity, specificity):
    """With these rates at 0.5, each a number or one for each row."""
    flagged = random.random(len(table)) < np.where(table["y"], sensitivity, 1 - specificity)
    return table.assign(p=(flagged + random.random(len(table))) / 2)


def audited(table, attributes="site", **settings):
    return audit_predictions(table, label="y", scores="p", attributes=attributes, **settings)


def finding(result, check, subject=None):
    rows = result.findings[result.findings["check"] == check]
    (place,) = rows.index[rows["subject"].fillna("") == (subject or "")]
    return rows.loc[place]


def reviewed(table, **known):
    """`known` has what only a model that can be run gives: `features` and `interventions`."""
    samples = samples_table(table["y"].tolist(), site=table["site"])
    task = Task(("class0", "class1"), 0.5)
    cases = EvaluationSet.of(Cohort(samples), task, 0)
    predictions = ScoredTask(task, cases, binary(table["p"]), **known)
    review = review_tasks("m", [predictions], Scoring())
    return AuditResult(review.findings, review.unexamined, review.summary)
