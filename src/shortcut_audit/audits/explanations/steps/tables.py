"""The step that needs no network."""

import numpy as np
import pandas as pd

from shortcut_audit.audits.explanations.audit import Plan
from shortcut_audit.audits.explanations.measures import NetworkOutputs
from shortcut_audit.audits.explanations.results import Scores
from shortcut_audit.audits.explanations.scores import KEYS, RUN_KEYS, SubjectScorer
from shortcut_audit.core.summaries import summary_table


def score_explanations(
    plan: Plan, marker: str | None, seed: int, outputs: NetworkOutputs
) -> Scores:
    """Summarises each subject's explanations and their controls."""
    scorers = [SubjectScorer(key, marker, plan, outputs, seed) for key in plan.subjects]
    maps = [pair for scorer in scorers for pair in scorer.maps()]
    map_keys = pd.DataFrame([keys for keys, _ in maps], columns=[*RUN_KEYS, "target", "n"])
    return Scores(
        summary_table((row for scorer in scorers for row in scorer.rows()), KEYS),
        pd.concat(scorer.explanations() for scorer in scorers),
        np.array([values for _, values in maps]),
        map_keys.astype(RUN_KEYS),
    )
