"""Whether one model leans on the marker more than another."""

import pandas as pd

from shortcut_audit.audits.shortcut.report.view import by_rates, rates_label
from shortcut_audit.core.blocks import Block, Caution, Table
from shortcut_audit.core.wording import SIGNED, estimate, one, where
from shortcut_audit.edits.config import Rates

METRIC_LABELS = {
    "reliance": "Reliance",
    "rwr_gap": "RWR-Gap",
    "auc": "AUC, no marker",
    "marker_energy": "Marker energy",
}
SIGNIFICANCE_LEVEL = 0.05
COMPARISON = (
    "Each cell is the first model's score minus the second's, on the same test images. A star "
    "marks a difference that is significant at the 5% level after correcting for all comparisons "
    "of its column."
)
ONE_SEED = (
    "A model with one seed is one draw of its training, and another draw may differ as much. "
    "Give each model three or more `seeds` to compare the ways they were built."
)


def comparison_finding(comparisons: pd.DataFrame) -> str:
    rows = where(comparisons, metric="reliance")
    significant = rows[(rows["p_adjusted"] < SIGNIFICANCE_LEVEL) & (rows["inject_p"] > 0)]
    if significant.empty:
        return "Among models trained with a marker, no difference in reliance is shown."
    clauses = []
    for _, pair_rows in significant.groupby(["model", "reference"], sort=False):
        row = pair_rows.loc[pair_rows["value"].abs().idxmax()]
        rates = rates_label(Rates(row["inject_p"], row["other_p"]))
        clauses.append(
            f"at {rates}, reliance on the {row['marker']} marker is "
            f"{'higher' if row['value'] > 0 else 'lower'} in “{row['model']}” than in "
            f"“{row['reference']}”, with a difference of {estimate(row, SIGNED)}"
            + (", as trained with one seed" if row["seeds"] == 1 else "")
        )
    return f"The largest differences that are significant after correction: {'; '.join(clauses)}."


def comparison_blocks(comparisons: pd.DataFrame) -> list[Block]:
    blocks: list[Block] = []
    if (comparisons["seeds"] == 1).any():
        blocks.append(Caution(ONE_SEED))
    keys = ["model", "reference", "marker"]
    for (model, reference, marker), rows in comparisons.groupby(keys, sort=False):
        cells = [
            [
                rates_label(rates),
                *(_cell(one(rate_rows, metric=metric)) for metric in METRIC_LABELS),
            ]
            for rates, rate_rows in by_rates(rows)
        ]
        caption = f"“{model}” minus “{reference}”, {marker} marker."
        blocks.append(Table(caption, ["Marked", *METRIC_LABELS.values()], cells))
    return blocks


def _cell(row: pd.Series) -> str:
    return estimate(row, SIGNED) + (" *" if row["p_adjusted"] < SIGNIFICANCE_LEVEL else "")
