"""Tables of simulated scores with a known truth."""

import numpy as np
import pandas as pd
from helpers import binary, samples_table

from shortcut_audit.api import audit_predictions
from shortcut_audit.audits.review.evaluation import EvaluationSet
from shortcut_audit.audits.review.review import Predictions, review_model
from shortcut_audit.core.limits import Limits, Requirements
from shortcut_audit.core.tasks import Task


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
    cases = EvaluationSet.of(samples, 0)
    predictions = Predictions(Task(tuple(cases.classes), 0.5), cases, binary(table["p"]), **known)
    return review_model("m", [predictions], Limits(), Requirements())
