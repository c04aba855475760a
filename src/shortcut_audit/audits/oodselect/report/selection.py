"""OODSelect's result in words and as a table, for the report and the terminal."""

import pandas as pd

from shortcut_audit.audits.oodselect.checks import selection_finding
from shortcut_audit.audits.oodselect.evidence import ALL, FROM_FILE, PERMUTED, SELECTED
from shortcut_audit.audits.oodselect.selection import Selection
from shortcut_audit.core.blocks import Table
from shortcut_audit.core.errors import listing
from shortcut_audit.core.wording import SIGNED, estimate, number, one, where

METHODS = {
    SELECTED: "OODSelect",
    "random": "Random",
    "hardest": "Hardest",
    "farthest": "Farthest",
    PERMUTED: "Shuffled null",
}


def correlations(summary: pd.DataFrame) -> Table:
    tested, rows = where(summary, models="test"), []
    r = where(tested, metric="pearson")
    methods = [method for method in METHODS if method in set(r["method"])]
    p_values = where(tested, metric="p_value").set_index("size")["value"]
    for size in where(r, method=SELECTED)["size"]:
        selected, *baselines = (_cell(one(r, method=method, size=size)) for method in methods)
        rho = _cell(one(tested, metric="spearman", method=SELECTED, size=size))
        rows.append([f"{size:,}", selected, rho, *baselines])
        rows[-1] += [number(p_values[size], ".3f")] if len(p_values) else []
    names = [METHODS[method] for method in methods[1:]]
    header = ["Size", "OODSelect", "Its Spearman", *names, *["p"] * bool(len(p_values))]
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


def selection_text(selection: Selection) -> str:
    table = correlations(selection.summary)
    cells = pd.DataFrame(table.rows, columns=table.header).to_string(index=False)
    findings = [
        selection_finding(selection, "samples").reason,
        *file_subset_findings(selection.summary),
    ]
    parts = where(selection.accuracies, method=ALL).groupby("split")
    return "\n".join([cells, table.caption, *(_part(*part) for part in parts), "", *findings])


def _part(name: str, models: pd.DataFrame) -> str:
    families = sorted(models["family"].dropna().unique()) if "family" in models else []
    kinds = f", of the families {listing(families, 6)}" if families else ""
    return f"The part '{name}' has {models['run_id'].nunique():,} runs{kinds}."


def _cell(row: pd.Series) -> str:
    return "not defined" if pd.isna(row["value"]) else estimate(row, SIGNED)
