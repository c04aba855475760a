"""Says how few wrong labels would explain a gap between levels that differ in their prevalence.

Where a disease is rare, a few mislabelled healthy images are many of the positives. They then lower
the sensitivity there, however fair the model is.
"""

import numpy as np
from scipy.special import logit

from shortcut_audit.audits.subgroups.evaluation import EvaluationSet
from shortcut_audit.audits.subgroups.measures import GAP_TERMS
from shortcut_audit.core.findings import Finding
from shortcut_audit.core.metrics import Floats, Mask, log_odds, placements
from shortcut_audit.core.tasks import Task
from shortcut_audit.data.levels import BLANK

# The shares of wrong labels that are tried. Labels that are mined from reports reach the last.
NOISE = np.arange(1, 101) / 1000
# Where the prevalences are more alike, only noise in nearly every label would explain a gap.
LEAST_ODDS_RATIO = 1.5
# Chance may put a corrected rate this far above 100%.
ROOM = 0.02
METRICS = ("sensitivity_gap", "specificity_gap", "difference", "auc_gap")


def with_label_noise(finding: Finding, cases: EvaluationSet, task: Task, scores: Floats) -> Finding:
    keys = finding.details
    is_gap = finding.verdict != "pass" and finding.is_clear and keys.get("metric") in METRICS
    levels = cases.levels.get(keys.get("attribute", ""))
    if not (is_gap and task.is_binary) or levels is None or keys.get("other_level"):
        return finding
    inside, reference = levels == keys["level"], keys.get("reference")
    outside = levels == reference if reference else ~inside & (levels != BLANK)
    if not all(len(np.unique(cases.labels[side])) == 2 for side in (inside, outside)):
        return finding
    odds = [logit(cases.labels[side].mean()) for side in (inside, outside)]
    if np.ptp(odds) < np.log(LEAST_ODDS_RATIO):
        return finding
    point = Task(task.classes, keys.get("threshold", task.threshold))
    here, there = (_denoised(cases, side, point, scores) for side in (inside, outside))
    gaps = sum(
        weight * (here[name] - there[name]) for name, weight in GAP_TERMS[keys["metric"]].items()
    )
    if not len(closing := NOISE[gaps * keys["value"] <= 0]):
        return finding
    return finding.noting(
        f"The prevalence differs, so wrong labels on just {closing[0]:.1%} of all images would "
        "explain this gap: have some of the model's mistakes there read again."
    )


def _denoised(cases: EvaluationSet, side: Mask, task: Task, scores: Floats) -> dict[str, Floats]:
    """The true rates and AUC, if each share in `NOISE` of the labels was flipped at random."""
    rows = cases.representative(side)
    positive, flagged = cases.labels[rows] == 1, task.decide(scores[rows])
    ranks = np.unique(log_odds(scores[rows], 1), return_inverse=True)[1]
    area = placements(np.zeros_like(rows), positive, ranks)[positive].mean()
    hits, alarms, share = flagged[positive].mean(), flagged[~positive].mean(), positive.mean()
    noise = np.where(min(share, 1 - share) > NOISE, NOISE, np.nan)
    prevalence = (share - noise) / (1 - 2 * noise)
    # The shares of the labelled positives and negatives that belong to the other class.
    false, missed = noise * (1 - prevalence) / share, noise * prevalence / (1 - share)
    kept = 1 - false - missed
    true = {
        "sensitivity": ((1 - missed) * hits - false * alarms) / kept,
        "specificity": 1 - ((1 - false) * alarms - missed * hits) / kept,
        "auc": 0.5 + (area - 0.5) / kept,
    }
    # There cannot be more wrong labels than the model has mistakes to show for.
    is_possible = np.max(list(true.values()), axis=0) <= 1 + ROOM
    return {name: np.where(is_possible, values, np.nan) for name, values in true.items()}
