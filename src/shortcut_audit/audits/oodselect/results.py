"""The tables of a search, and how they are read."""

from collections.abc import Mapping
from dataclasses import dataclass

import pandas as pd

from shortcut_audit.audits.oodselect.objective import loss_of
from shortcut_audit.core.blocks import Table
from shortcut_audit.core.storage import Stored
from shortcut_audit.core.wording import SIGNED, estimate, number, one, where

# These are values of a summary's column `method`, as the manual lists them.
ALL = "all"
SELECTED = "oodselect"
PERMUTED = "permuted"
ON_SOURCE = "source_control"
ON_TARGET = "matched_target"
CLASS_MIX = "class_mix"
FROM_FILE = "file:"
METHODS = {
    SELECTED: "OODSelect",
    "random": "Random",
    "hardest": "Hardest",
    "farthest": "Farthest",
    PERMUTED: "Shuffled null",
}
# The paper's threshold for an inverse line.
INVERSE = -0.3
# The conventional level of a test.
SIGNIFICANT = 0.05


@dataclass(frozen=True)
class Selection(Stored):
    summary: pd.DataFrame
    trials: pd.DataFrame
    subsets: pd.DataFrame
    accuracies: pd.DataFrame
    permutations: pd.DataFrame
    overlaps: pd.DataFrame
    class_shares: pd.DataFrame

    def sample_ids(self, size: int | None) -> pd.Series:
        """Returns the subset of this size, with its highest-ranked sample first."""
        return where(self.subsets, size=size)["sample_id"]


@dataclass(frozen=True)
class ShiftResults(Selection):
    enrichment: pd.DataFrame
    differences: pd.DataFrame | None = None
    model_scores: pd.DataFrame | None = None


@dataclass(frozen=True)
class Results(Stored):
    summary: pd.DataFrame
    shifts: Mapping[str, ShiftResults]


def refusal(summary: pd.DataFrame) -> str | None:
    """Returns why no subset was sought, or None if the search ran."""
    return None if summary["n"].any() else f"No subset was sought, as {summary['reason'].iloc[0]}."


def chosen_size(summary: pd.DataFrame) -> int:
    """Returns the best size on the tuning models, so that the test models choose nothing."""
    rows = where(summary, method=SELECTED, models="tune", metric="pearson")
    losses = loss_of(rows["value"].to_numpy(), rows["loss"].iloc[0])
    return int(rows["size"].iloc[losses.argmin()])


def is_inverse(summary: pd.DataFrame, size: int) -> bool:
    rows = where(summary, method=SELECTED, models="test", size=size).set_index("metric")
    shown = rows["value"]["pearson"] <= INVERSE and rows["high"]["pearson"] < 0
    if "p_value" not in rows.index:
        return shown
    # With few permutations, beating them all is the most that can be asked.
    return shown and rows["value"]["p_value"] <= max(SIGNIFICANT, 1 / (1 + rows["n"]["p_value"]))


def correlations(summary: pd.DataFrame) -> Table:
    tested, rows = where(summary, models="test"), []
    r = where(tested, metric="pearson")
    methods = [method for method in METHODS if method in set(r["method"])]
    p_values = where(tested, metric="p_value").set_index("size")["value"]
    for size in where(r, method=SELECTED)["size"]:
        selected, *baselines = (_cell(one(r, method=method, size=size)) for method in methods)
        rho = _cell(one(tested, metric="spearman", method=SELECTED, size=size))
        rows.append([f"{size:,}", selected, rho, *baselines])
        if len(p_values):
            rows[-1].append(number(p_values[size], ".3f"))
    header = ["Size", "OODSelect", "Its Spearman", *(METHODS[method] for method in methods[1:])]
    if len(p_values):
        header.append("p")
    caption = (
        f"r over {r['n'].iloc[0]:,} held-out models, with intervals over their runs. r is not "
        "defined where the models score alike, or where most of them get a whole subset wrong or "
        "right."
    )
    if PERMUTED in methods:
        repeats = int(where(r, method=PERMUTED)["n"].max())
        caption += f" The null's range comes from {repeats} searches."
    return Table(caption, header, rows)


def file_subset_findings(summary: pd.DataFrame) -> list[str]:
    rows = summary[summary["method"].str.startswith(FROM_FILE)]
    return [
        f"On the {estimates['size'].iloc[0]:,} samples of {method.removeprefix(FROM_FILE)}, r is "
        f"{estimate(one(estimates, metric='pearson'), SIGNED)}, and the models' mean accuracy is "
        f"{estimate(one(estimates, metric='accuracy'))}."
        for method, estimates in rows.groupby("method")
    ]


def _cell(row: pd.Series) -> str:
    return "not defined" if pd.isna(row["value"]) else estimate(row, SIGNED)
