"""A model's scores by subgroup and under edits, and its worst failures."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd

from shortcut_audit.audits.review.decisions import decided
from shortcut_audit.core.predictions import marked_name
from shortcut_audit.data.samples import class_names, labelled, labels_of
from shortcut_audit.report.blocks import Gallery, Table
from shortcut_audit.report.context import Context
from shortcut_audit.report.examples import IMAGES_PER_ROW
from shortcut_audit.report.pictures import gallery
from shortcut_audit.report.sections.review.view import Files
from shortcut_audit.report.wording import PERCENT, PLAIN, SIGNED, estimate, number, where

SCORES = {
    "sensitivity": ("Sensitivity", PERCENT),
    "specificity": ("Specificity", PERCENT),
    "ppv": ("PPV", PERCENT),
    "auc": ("AUC", PLAIN),
    "calibration_error": ("Calibration error", PLAIN),
}
LEVELS = ["attribute", "level", "other_attribute", "other_level"]
MOST_PAIRS, MOST_EDITS, MOST_CLASSES = 8, 8, 7


def subgroup_tables(model: str, files: Files) -> Iterator[Table]:
    rows = files.rows(model, reference=None, test=None)
    rows = rows[rows["level"].notna() | rows["attribute"].isna()]
    groups = [own for _, own in rows.groupby(LEVELS, dropna=False, sort=False)]
    # A level with next to no case may be an identifier.
    shown = [own for own in groups if own["value"].notna().any()]
    singles, pairs = ([g for g in shown if g["other_level"].notna().any() == n] for n in (0, 1))
    header = ["Subgroup", "Images", *(title for title, _ in SCORES.values())]
    caption = "The intervals of a column hold together."
    if rows["class_name"].nunique() > 1:
        caption += " Each rate is that of the worst class."
    if hidden := len(groups) - len(shown):
        caption += f" Subgroups and pairs with too few cases to show: {hidden:,}."
    yield Table(caption, header, list(map(_subgroup, singles)))
    pairs.sort(key=lambda own: own[own["metric"].str.endswith("_gap")]["high"].fillna(1).min())
    if pairs:
        caption = f"Of {len(pairs):,} pairs of levels, those most surely below everyone else."
        yield Table(caption, header, list(map(_subgroup, pairs[:MOST_PAIRS])))


def _subgroup(rows: pd.DataFrame) -> list[str]:
    words = rows[LEVELS].iloc[0].dropna().tolist()
    name = ", ".join(f"{a} {b}" for a, b in zip(words[::2], words[1::2], strict=True)) or "All"
    cells = [name, f"{where(rows, metric='auc')['n'].iloc[0]:,}"]
    for metric, (_, style) in SCORES.items():
        own = where(rows, metric=metric).sort_values("value")
        worst = own.iloc[0]
        cell = worst["reason"] if pd.isna(worst["value"]) else estimate(worst, style)
        cells.append(cell + f", {worst['class_name']}" * (len(own) > 1))
    if pd.notna(floor := where(rows, metric="calibration_floor")["value"].iloc[0]):
        cells[-1] += f"; {floor:.2f} by chance"
    return cells


def sensitivity_table(model: str, files: Files) -> Iterator[Table]:
    tests = [own for _, own in files.rows(model).groupby("test")]
    marked = marked_name("")
    tests.sort(
        key=lambda own: (
            not own["test"].iloc[0].startswith(marked),
            _worst(own, "auc_change")["value"],
        )
    )
    rows = [
        [
            own["test"].iloc[0].replace(marked, "The marker ", 1),
            estimate(_worst(own, "flipped"), PERCENT),
            *(estimate(_worst(own, metric), SIGNED) for metric in ("rate_change", "auc_change")),
        ]
        for own in tests[:MOST_EDITS]
    ]
    if rows:
        caption = (
            f"The markers and the worst perturbations, on {tests[0]['n'].max():,} test images."
        )
        yield Table(caption, ["Edit", "Decisions changed", "TPR and FPR", "AUC"], rows)


def _worst(rows: pd.DataFrame, metric: str) -> pd.Series:
    return where(rows, metric=metric).sort_values("value", key=np.abs, ascending=False).iloc[0]


def failures(
    context: Context, model: str, threshold: float | None, files: Files
) -> Iterator[Gallery]:
    tested, classes = labelled(context.samples, "test"), class_names(context.samples)
    probabilities, labels = files.probabilities(model, tested), labels_of(tested)
    said = decided(probabilities, threshold)
    wrong = tested[["label", "path"]].assign(
        said=said, sure=probabilities[np.arange(len(said)), said]
    )
    wrong = wrong[said != labels].sort_values("sure", ascending=False, kind="stable")
    strips, notes = [], []
    for label, own in list(wrong.groupby("label").head(IMAGES_PER_ROW).groupby("label"))[
        :MOST_CLASSES
    ]:
        strips.append((f"Labelled {classes[label]}", context.images[own.index]))
        paths = ("\n" + own["path"]) if context.study.review.show_paths else [""] * len(own)
        told = zip(own["said"], own["sure"], paths, strict=True)
        notes.append(
            [f"{classes[name]} {number(sure, PERCENT)}{path}" for name, sure, path in told]
        )
    if strips:
        caption = (
            "Its most confident mistakes, with what it says. Some may be faults of the labels."
        )
        yield replace(gallery(strips, caption), notes=notes)
