"""Whether one run's explanations are meaningful. It rests on the intervals alone."""

from typing import Literal

import pandas as pd

Verdict = Literal[
    "too_few", "unmoved", "marker", "meaningful", "leaked", "adversarial", "inconclusive"
]
FEWEST_GROUPS = 10
MOST = 0.5
# Times the marker's share of the image.
CONCENTRATED = 5


def verdict(run: pd.DataFrame, oracle_recall: pd.Series, groups: int, marked: bool) -> Verdict:
    """`run` has a guided run's estimates by metric. A `marked` subject trained with a marker."""
    if groups < FEWEST_GROUPS:
        return "too_few"
    if run.at["ta", "high"] < MOST:
        return "unmoved"
    if marked and (
        run.at["marker_share", "low"] > CONCENTRATED * run.at["marker_area", "value"]
        and run.at["marker_share_gain", "low"] > run.at["marker_area", "value"]
    ):
        return "marker"
    if run.at["confirmed", "low"] > MOST:
        return "meaningful" if run.at["ota_gain", "low"] > 0 else "leaked"
    # Oracles that miss the target class in real images too say nothing against an explanation.
    if run.at["confirmed", "high"] < MOST < oracle_recall["low"]:
        return "adversarial"
    return "inconclusive"
