"""A model's estimates as tables: by subgroup, by attribute and under edits."""

import re
from collections import defaultdict
from collections.abc import Iterator

import numpy as np
import pandas as pd

from shortcut_audit.audits.review.criteria import CUSTOM, MARKED
from shortcut_audit.audits.review.margins import BREAKING_STRENGTH, REAL_STRENGTH
from shortcut_audit.audits.subgroups.performance import RATES
from shortcut_audit.core.blocks import Block, Details, Table
from shortcut_audit.core.wording import PERCENT, PLAIN, SIGNED, estimate, in_points, one, where
from shortcut_audit.data.discovered import group_name, is_candidate
from shortcut_audit.edits.config import name_of, neutral
from shortcut_audit.edits.words import edit_words

SCORES = {
    "sensitivity": ("Sensitivity", PERCENT),
    "specificity": ("Specificity", PERCENT),
    "ppv": ("PPV", PERCENT),
    "npv": ("NPV", PERCENT),
    "auc": ("AUC", PLAIN),
    "calibration_error": ("Calibration error", PLAIN),
}
LEVELS = ["attribute", "level", "other_attribute", "other_level"]
FLOOR = "calibration_floor"
RATE_GAPS = ("sensitivity_gap", "specificity_gap")
IN_USE = ("ppv_in_use", "npv_in_use")
MISSING = {"unlabelled_flagged_gap": "+z.0%"} | {f"possible_{rate}": PERCENT for rate in RATES}
# A level with fewer images may be an identifier.
FEWEST_SHOWN = 5
# The summary has the rest.
MOST_PAIRS = 8
MOST_EDITS = 8
CHAIN = (
    "A shortcut needs four links. The attribute goes with the label (Cramér's V). The model "
    "encodes the attribute, so that a probe can read it within each class (AUC; 0.5 is chance). "
    "The attribute moves the decision (at the same diagnosis). And the model loses "
    "accuracy on the images whose attribute points away from their label. A difference between "
    "real images may also come from the patients. Only counterfactuals show that the attribute's "
    "look causes the difference."
)
LINKS = {
    "cramers_v": "Tied to the label (0 to 1)",
    "encoding": "Read from the model (AUC)",
    "difference": "Flagged more often by (points)",
    "reliance": "The same in generated images",
    "conflict_cost": "Accuracy lost",
}


def subgroup_tables(summary: pd.DataFrame, threshold: float | None) -> Iterator[Block]:
    """Tabulates the rows of one model and task, at the threshold where the model has to pass."""
    rows = summary[summary["test"].isna() & (summary["basis"].isna())]
    rows = rows[rows["level"].notna() | rows["attribute"].isna()]
    scores, gaps = rows[rows["metric"].isin([*SCORES, FLOOR])], rows[rows["metric"].isin(RATE_GAPS)]
    scores = scores[scores["class_name"].isna() | (scores["metric"] != "auc")]
    groups = scores.groupby([scores[name].fillna("") for name in LEVELS], sort=False)
    # A level with next to no case may be an identifier.
    is_shown = groups["low"].count() > 0
    singles = [key for key in is_shown.index[is_shown] if not key[-1]]
    known, discovered = (
        [_subgroup(groups.get_group(key)) for key in singles if is_candidate(key[0]) == wanted]
        for wanted in (False, True)
    )
    header = ["Subgroup", "Images", "Positives", *(title for title, _ in SCORES.values())]
    caption = "Each rate is that of the worst class, and the positives of the rarest."
    if threshold is not None:
        caption = f"At the threshold {threshold:g}."
    caption += " PPV is how often a flag is right, and NPV how often its absence is."
    if hidden := (~is_shown).sum():
        caption += f" Subgroups and pairs with too few cases to show: {hidden:,}."
    yield Table(caption, header, known)
    if discovered:
        title = "By the candidates for hidden shortcuts"
        yield Details(title, [Table(caption, header, discovered)])
    pairs = gaps.dropna(subset=["other_level", "high"]).sort_values("high", kind="stable")
    lowest = pairs.drop_duplicates(LEVELS)
    if keys := list(lowest[LEVELS].head(MOST_PAIRS).itertuples(index=False, name=None)):
        caption = f"Of {len(lowest):,} pairs of levels, these are most surely below the rest."
        yield Table(caption, header, [_subgroup(groups.get_group(key)) for key in keys])
    if len(in_use := rows[rows["metric"].isin(IN_USE)]):
        cells = [
            [_name(own), name, *(estimate(one(own, metric=metric), ".1%") for metric in IN_USE)]
            for (*_, name), own in in_use.groupby([*LEVELS, "class_name"], dropna=False, sort=False)
        ]
        caption = "At the prevalence where the model will be used."
        yield Table(caption, ["Subgroup", "Class", "PPV", "NPV"], cells)


def spread_table(summary: pd.DataFrame) -> Iterator[Table]:
    keys, cells = ["attribute", "class_name"], []
    for rate in RATES:
        spread, further = (where(summary, metric=m) for m in (f"{rate}_spread", f"further_{rate}"))
        # Of several classes, the one that surely varies most is shown.
        for _, row in spread.sort_values("low").groupby("attribute").tail(1).iterrows():
            expected = estimate(one(further, **row[keys]), PERCENT)
            cells.append([*row[keys], rate.title(), estimate(row), expected])
    if cells:
        caption = (
            "How much the rates vary beyond chance, and what to expect at a further site that is "
            "like these. The range is for its true rate, and holds it 95 times in 100."
        )
        header = ["Attribute", "Class", "Rate", "Standard deviation", "At a further level"]
        yield Table(caption, header, sorted(cells))


def missing_table(summary: pd.DataFrame) -> Iterator[Table]:
    rows = summary[summary["metric"].isin(["unlabelled", *MISSING])]
    cells = []
    for _, own in rows.groupby(["attribute", "level"], dropna=False, sort=False):
        share = one(own, metric="unlabelled")
        if share["n"] >= FEWEST_SHOWN:
            widest = own.loc[(own["high"] - own["low"]).sort_values().dropna().index]
            last = {row["metric"]: row for _, row in widest.iterrows()}
            counted = f"{round(share['value'] * share['n']):,} of {share['n']:,}"
            figures = (
                estimate(last[m], style) if m in last else "" for m, style in MISSING.items()
            )
            cells.append([_name(own), counted, *figures])
    if cells:
        caption = (
            "The rates are those of the labelled images as they are, each with its range for any "
            "labels of the rest. Of several classes, the widest is shown."
        )
        header = ["Subgroup", "Without a label", "Flagged more often by", *map(str.title, RATES)]
        yield Table(caption, header, cells)


def _name(rows: pd.DataFrame) -> str:
    words = rows[LEVELS].iloc[0].dropna().tolist()
    return ", ".join(map(group_name, words[::2], words[1::2])) or "All"


def _subgroup(rows: pd.DataFrame) -> list[str]:
    by_metric = defaultdict[str, list[pd.Series]](list)
    for _, row in rows.sort_values("value", kind="stable").iterrows():
        by_metric[row["metric"]].append(row)
    sizes = by_metric["auc"][0]["n"], min(row["n"] for row in by_metric["sensitivity"])
    cells = [_name(rows), *(f"{size:,}" for size in sizes)]
    for metric, (_, style) in SCORES.items():
        worst, *others = by_metric[metric]
        cell = worst["reason"] if pd.isna(worst["value"]) else estimate(worst, style)
        cells.append(f"{cell}, {worst['class_name']}" if others else cell)
    if pd.notna(floor := by_metric[FLOOR][0]["value"]):
        cells[-1] += f"; {floor:.2f} by chance"
    return cells


def sensitivity_table(summary: pd.DataFrame) -> Iterator[Table]:
    is_margin = summary["metric"].isin([REAL_STRENGTH, BREAKING_STRENGTH])
    tests = [of_test for _, of_test in summary[~is_margin].groupby("test")]
    tests.sort(
        key=lambda of_test: (
            not of_test["test"].iloc[0].startswith((MARKED, CUSTOM)),
            # An edit that was not cleared early has had the most images.
            -of_test["n"].max(),
            -of_test["value"].abs().max(),
        )
    )
    rows = [
        [
            edit_words(of_test["test"].iloc[0]),
            f"{of_test['n'].max():,}",
            estimate(_worst(of_test, "flipped"), PERCENT),
            in_points(_worst(of_test, "rate_change")),
            estimate(_worst(of_test, "auc_change"), SIGNED),
        ]
        for of_test in tests[:MOST_EDITS]
    ]
    if rows:
        caption = "The markers, and the perturbations that needed most images or change most."
        header = ["With", "Images", "Decisions changed", "More flagged (points)", "Change in AUC"]
        yield Table(caption, header, rows)
    if is_margin.any():
        yield _margins_table(summary[is_margin])


def _margins_table(summary: pd.DataFrame) -> Table:
    rows = []
    for side, of_side in summary.groupby("test", sort=False):
        real, breaking = (
            one(of_side, metric=metric)["value"] for metric in (REAL_STRENGTH, BREAKING_STRENGTH)
        )
        kind = re.split("[<>]", str(side))[0]
        reached, broken = (edit_words(name_of(kind, own)) for own in (real, breaking))
        if real != neutral(kind) or pd.notna(breaking):
            reached = "no such change" if real == neutral(kind) else reached
            rows.append([reached, broken if pd.notna(breaking) else "no break seen"])
    caption = (
        "A default perturbation counts only as far as real test images vary, which is measured up "
        "to the strongest default. The model breaks at the weakest tested strength that takes it "
        "significantly beyond a limit."
    )
    return Table(caption, ["Real images reach", "The model breaks at"], rows)


def _worst(rows: pd.DataFrame, metric: str) -> pd.Series:
    return where(rows, metric=metric).sort_values("value", key=np.abs, ascending=False).iloc[0]


def chain_blocks(summary: pd.DataFrame) -> Iterator[Block]:
    """`summary` has the rows of one model and task."""
    rows = summary[summary["other_level"].isna() & summary["metric"].isin(LINKS)]
    rows = rows[~rows["attribute"].map(is_candidate).astype(bool)]  # Discovery gives their effects.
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
        return estimate(row, style) + (", in its scores" if row["basis"] == "scores" else "")
    reference = row["reference"] if pd.notna(row["reference"]) else "the others"
    return f"{in_points(row)}, {row['level']} against {reference}"
