"""What a shift does to each model, as forecast and in fact."""

import pandas as pd

from shortcut_audit.audits.counterfactuals.trust import doubt_about
from shortcut_audit.report.blocks import Block, Caution, Heading, Plot, Section, Table, Text
from shortcut_audit.report.context import Context
from shortcut_audit.report.pictures import forest, panels, plot
from shortcut_audit.report.wording import (
    SIGNED,
    estimate,
    one,
    source_of,
    target_of,
    title_of,
    where,
)
from shortcut_audit.study.shifts import Shift

METRICS = {"auc": "AUC", "balanced_accuracy": "Balanced accuracy"}
TESTS = {"source": "Source", "real": "Real target", "counterfactual": "Counterfactuals"}
METHOD = (
    "Each model was trained on the source alone. The counterfactuals are its source test images, "
    "redrawn as the target, so they show what the change of appearance does. The real target also "
    "has other patients, and its score holds both effects. A forecast from counterfactuals is not "
    "external validation."
)


def stress_section(context: Context, summary: pd.DataFrame, quality: pd.DataFrame) -> Section:
    findings, blocks = [], list[Block]([Text(METHOD)])
    for shift in context.study.shifts:
        judged = where(quality, shift=shift.key).groupby("generator", sort=False)
        doubts = {generator: doubt_about(rows) for generator, rows in judged}
        runs = where(summary, shift=shift.key).groupby(["model", "seed"], sort=False)
        for (model, seed), rows in runs:
            label = context.model_label(model, seed)
            findings.append(_finding(shift, label, rows, doubts))
            blocks += [Heading(f"{title_of(shift)}: {label}"), _changes(rows), _table(rows)]
        blocks += [
            Caution(f"The forecast of {g} is unreliable: {d}.") for g, d in doubts.items() if d
        ]
    return Section("stress", "Stress test", findings, blocks)


def _finding(shift: Shift, model: str, rows: pd.DataFrame, doubts: dict[str, str | None]) -> str:
    changes = where(rows, metric="auc_change")
    forecasts = [
        f"{estimate(one(changes, test='counterfactual', generator=generator), SIGNED)} on the "
        f"{'unreliable ' if doubt else ''}counterfactuals from {generator}"
        for generator, doubt in doubts.items()
    ]
    return (
        f"Trained on {source_of(shift)}, {model} has AUC "
        f"{estimate(one(rows, metric='auc', test='source'))} there. The change is "
        f"{estimate(one(changes, test='real'), SIGNED)} on real images of {target_of(shift)}, "
        f"and {', and '.join(forecasts)}."
    )


def _label(row: pd.Series) -> str:
    test = TESTS.get(row["test"], "Null edits")
    return f"{test} ({row['generator']})" if pd.notna(row["generator"]) else test


def _changes(rows: pd.DataFrame) -> Plot:
    figure, all_axes = panels(len(METRICS), height=0.8 + 0.3 * len(where(rows, metric="auc")))
    for axes, (metric, name) in zip(all_axes, METRICS.items(), strict=True):
        changes = where(rows, metric=f"{metric}_change")
        axes.axvline(0, color="grey", linewidth=0.8)
        forest(axes, changes, [_label(row) for _, row in changes.iterrows()])
        axes.set_xlabel(f"{name}: change from the source")
        axes.label_outer()
    return plot(figure, "The change from the source test images. Left of the line is worse.")


def _table(rows: pd.DataFrame) -> Table:
    by_metric = [[row for _, row in where(rows, metric=m).iterrows()] for m in METRICS]
    cells = [
        [_label(scores[0]), f"{scores[0]['n']:,}", *map(estimate, scores)]
        for scores in zip(*by_metric, strict=True)
    ]
    return Table("Scores on labelled test images.", ["Images", "Number", *METRICS.values()], cells)
