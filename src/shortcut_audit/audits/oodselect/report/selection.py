"""OODSelect's result in words and as a table, for the report and the terminal."""

import pandas as pd

from shortcut_audit.audits.oodselect.checks import selection_finding
from shortcut_audit.audits.oodselect.evidence import ALL, GIVEN, PERMUTED, SELECTED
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
        own, *rivals = (_cell(one(r, method=method, size=size)) for method in methods)
        rho = _cell(one(tested, metric="spearman", method=SELECTED, size=size))
        rows.append([f"{size:,}", own, rho, *rivals])
        rows[-1] += [number(p_values[size], ".3f")] if len(p_values) else []
    names = [METHODS[method] for method in methods[1:]]
    header = ["Size", "OODSelect", "Its Spearman", *names, *["p"] * bool(len(p_values))]
    caption = (
        f"r over {r['n'].iloc[0]:,} held-out models, with intervals over their runs. It is not "
        "defined where the models score alike, or most get a whole subset wrong or right."
    )
    if PERMUTED in methods:
        repeats = int(where(r, method=PERMUTED)["n"].max())
        caption += f" The null's range is that of {repeats} searches."
    return Table(caption, header, rows)


def given_findings(summary: pd.DataFrame) -> list[str]:
    rows = summary[summary["method"].str.startswith(GIVEN)]
    return [
        f"On the {own['size'].iloc[0]:,} samples of {method.removeprefix(GIVEN)}, r is "
        f"{estimate(one(own, metric='pearson'), SIGNED)}, and the models' mean accuracy is "
        f"{estimate(one(own, metric='accuracy'))}."
        for method, own in rows.groupby("method")
    ]


def selection_text(selection: Selection) -> str:
    table = correlations(selection.summary)
    cells = pd.DataFrame(table.rows, columns=table.header).to_string(index=False)
    findings = [selection_finding(selection, "samples").reason, *given_findings(selection.summary)]
    parts = where(selection.accuracies, method=ALL).groupby("split")
    return "\n".join([cells, table.caption, *(_part(*own) for own in parts), "", *findings])


def _part(name: str, models: pd.DataFrame) -> str:
    families = sorted(models["family"].dropna().unique()) if "family" in models else []
    kinds = f", of the families {listing(families, 6)}" if families else ""
    return f"The part '{name}' has {models['run_id'].nunique():,} runs{kinds}."


def _cell(row: pd.Series) -> str:
    return "not defined" if pd.isna(row["value"]) else estimate(row, SIGNED)
