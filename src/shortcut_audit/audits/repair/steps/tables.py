"""Finds thresholds for a study's table of predictions."""

from dataclasses import replace

import pandas as pd

from shortcut_audit.audits.repair.causes import Audited
from shortcut_audit.audits.repair.config import Plan
from shortcut_audit.audits.repair.results import Outputs
from shortcut_audit.audits.repair.run import repair_model
from shortcut_audit.data.cohort import Cohort
from shortcut_audit.models.classifier import Classifier


def repair_table(
    plan: Plan,
    cohort: Cohort,
    classifier: Classifier,
    leaks: pd.DataFrame,
    audited: Audited | None = None,
) -> Outputs:
    classifier = replace(classifier, leaked=fitted_on(cohort, leaks, plan))
    return repair_model(cohort, classifier, audited or Audited(), plan)[0]


def fitted_on(cohort: Cohort, leaks: pd.DataFrame, plan: Plan) -> pd.Series | None:
    """Marks what an external model was trained on. One from here is scored on its validation."""
    if plan.is_trained:
        return None
    return cohort.samples["sample_id"].isin(leaks["sample_id"][leaks["was_fitted"]])
