"""Decides from the intervals alone whether one run's explanations are meaningful."""

from typing import Literal

import pandas as pd

Verdict = Literal[
    "too_few", "unmoved", "marker", "meaningful", "leaked", "adversarial", "inconclusive"
]
FEWEST_GROUPS_FOR_VERDICT = 10
MAJORITY = 0.5
# A change is concentrated on the marker if its share there is this many times the marker's area.
CONCENTRATED = 5


def verdict(run: pd.DataFrame, oracle_recall: pd.Series, groups: int, marked: bool) -> Verdict:
    """Judges a guided `run` from its estimates by metric.

    `marked` says whether the subject was trained with a marker.
    """
    if groups < FEWEST_GROUPS_FOR_VERDICT:
        return "too_few"
    if run.at["ta", "high"] < MAJORITY:
        return "unmoved"
    if marked and (
        run.at["marker_share", "low"] > CONCENTRATED * run.at["marker_area", "value"]
        and run.at["marker_share_gain", "low"] > run.at["marker_area", "value"]
    ):
        return "marker"
    if run.at["confirmed", "low"] > MAJORITY:
        return "meaningful" if run.at["ota_gain", "low"] > 0 else "leaked"
    # Oracles that miss the target class in real images too say nothing against an explanation.
    if run.at["confirmed", "high"] < MAJORITY < oracle_recall["low"]:
        return "adversarial"
    return "inconclusive"
