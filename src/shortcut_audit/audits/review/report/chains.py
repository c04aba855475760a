"""One chain of evidence for each attribute."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from shortcut_audit.core.blocks import Block, Table
from shortcut_audit.core.wording import SIGNED, estimate, where

CHAIN = (
    "A shortcut needs four links. The attribute is tied to the label (Cramér's V). The model "
    "encodes the attribute, so that a probe can read it within each class (AUC; 0.5 is chance). "
    "The attribute moves the decision (the mean change in TPR and FPR). And the model loses "
    "accuracy on the images whose attribute points away from their label. A difference between "
    "real images may also come from the patients. Only counterfactuals show that the attribute's "
    "look causes the difference."
)
LINKS = {
    "cramers_v": "Tied to the label",
    "encoding": "Encoded",
    "difference": "Decisions differ",
    "reliance": "Reliance, in counterfactuals",
    "conflict_cost": "Accuracy lost",
}


def chain_blocks(summary: pd.DataFrame) -> Iterator[Block]:
    """`summary` has the rows of one model and task."""
    rows = summary[summary["other_level"].isna() & summary["metric"].isin(LINKS)]
    threshold = summary["threshold"].dropna().head(1)
    rows = rows[rows["threshold"].isna() | rows["threshold"].isin(threshold)]
    metrics = [metric for metric in LINKS if metric in set(rows["metric"])]
    cells = [
        [name, *(_largest(where(of_attribute, metric=metric)) for metric in metrics)]
        for name, of_attribute in rows.groupby("attribute", sort=False)
    ]
    if cells:
        header = ["Attribute", *(LINKS[metric] for metric in metrics)]
        caption = "Of several levels or classes, the one with the most certain effect is shown."
        yield Table(caption, header, cells)


def _largest(rows: pd.DataFrame) -> str:
    if rows.empty:
        return ""
    row = rows.iloc[np.fmax(rows["low"], -rows["high"]).fillna(-np.inf).argmax()]
    if pd.isna(row["level"]):
        style = SIGNED if row["metric"] == "conflict_cost" else ".2f"
        return estimate(row, style) + ", in its scores" * (row["basis"] == "scores")
    reference = row["reference"] if pd.notna(row["reference"]) else "the others"
    return f"{estimate(row, SIGNED)}, {row['level']} against {reference}"
