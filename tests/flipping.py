"""Edits with a known effect on a simulated model's decisions."""

import numpy as np
import pandas as pd
from helpers import binary, samples_table
from scipy.special import expit

from shortcut_audit.audits.review.edits import EditReview, Interventions, Paired
from shortcut_audit.audits.review.stopping import EditedSample, score_until_settled
from shortcut_audit.audits.subgroups.evaluation import EvaluationSet
from shortcut_audit.core.limits import Criteria, Limits
from shortcut_audit.core.predictions import probabilities_in
from shortcut_audit.core.tasks import Task
from shortcut_audit.data.cohort import Cohort
from shortcut_audit.models.classifier import Classifier

COUNT, TASK = 400, Task(("class0", "class1"), 0.5)
SAMPLES = samples_table([0, 1] * (COUNT // 2))
COHORT = Cohort(SAMPLES)
CASES = EvaluationSet.of(COHORT, TASK, 0)


def raised(logits, rise, random):
    """This share of all images turns positive. The ranking stays as it is."""
    # Half of the logits are negative, and they are spread evenly down to -1.
    return logits + 2 * rise


def swapped(logits, share, random):
    """This share of the decisions changes, in either direction."""
    return logits * np.where(random.random(COUNT) < share, -1, 1)


def outcome(edits, seed, stops=True):
    """The findings of edits such as {"blur=1": (raised, 0.1)}, and the images that each took."""
    random = np.random.default_rng(seed)
    logits = random.uniform(-1, 1, COUNT)
    before = binary(expit(logits))
    after = {
        test: binary(expit(edit(logits, size, random))) for test, (edit, size) in edits.items()
    }
    looks = EditedSample(SAMPLES, lambda test, positions: after[test][positions])
    if stops:
        score_until_settled(looks, [*edits], COHORT, Classifier("m", before, 0.5), Criteria())
    pairs = {}
    for test in edits:
        looks.extend(test, 0 if stops else COUNT)
        rows = (table := looks.predictions(test)).index.to_numpy()
        pairs[test] = Paired(rows, before[rows], probabilities_in(table, table))
    _, findings, _ = EditReview(CASES, TASK, Limits()).robustness(Interventions(pairs))
    return findings, pd.Series({test: looks.count(test) for test in edits})
