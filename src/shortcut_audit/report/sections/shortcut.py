"""How much each model leans on a planted marker."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from shortcut_audit.audits.injection import marked_label
from shortcut_audit.data.samples import class_names
from shortcut_audit.report.blocks import Block, Heading, Plot, Section, Table, Text
from shortcut_audit.report.context import Context
from shortcut_audit.report.pictures import curve, gallery, panels, plot
from shortcut_audit.report.wording import estimate, one, where

METRICS = {
    "acc_easy": "Easy",
    "acc_robust": "Robust",
    "acc_conflict": "Conflict",
    "rwr_gap": "RWR-Gap",
    "reliance": "Reliance",
    "auc": "AUC, no marker",
}


def shortcut_section(
    context: Context, summary: pd.DataFrame, examples: NDArray[np.uint8]
) -> Section:
    classes, settings = class_names(context.samples), context.study.shortcut
    marked = classes[marked_label(classes, settings.marked_class)]
    names = ["no marker", *(marker.name for marker in settings.markers)]
    blocks: list[Block] = [
        Text(
            f"A marker was stamped on a share of the “{marked}” training images, and every test "
            f"image was scored with and without it. Easy is the accuracy when only “{marked}” "
            f"images carry it, Robust the accuracy on “{marked}” images without it, and Conflict "
            "the accuracy on other images with it. RWR-Gap is (Easy \N{MINUS SIGN} Robust) + "
            "(1 \N{MINUS SIGN} Conflict). It counts ordinary errors too, so it is above 0 even "
            "for a model that ignores the marker. Reliance is the mean change in the true and "
            "false positive rates that the marker causes: 0 for a model that ignores it, 1 for a "
            "model that sees nothing else."
            + (f" All but “{marked}” count as one class here." if len(classes) > 2 else "")
        ),
        gallery(zip(names, examples, strict=True), "Random test images under each marker."),
    ]
    findings = []
    for (model, seed, marker), rows in summary.groupby(["model", "seed", "marker"], sort=False):
        label = context.model_label(model, seed)
        findings.append(_finding(label, marker, marked, rows))
        blocks += [Heading(f"{label}, {marker} marker"), _curves(rows), _table(rows)]
    return Section("shortcut", "Planted marker", findings, blocks)


def _finding(model: str, marker: str, marked: str, rows: pd.DataFrame) -> str:
    rate = rows["inject_p"].max()
    control, highest = (one(rows, metric="reliance", inject_p=p) for p in (0, rate))
    if rate == 0:
        return f"{model} never saw the {marker} marker; its reliance on it is {estimate(control)}."
    leans = highest["low"] > max(control["high"], 0)
    verdict = "leans on it" if leans else "is not shown to lean on it"
    before, after = (estimate(one(rows, metric="rwr_gap", inject_p=p)) for p in (0, rate))
    return (
        f"Trained with the {marker} marker on {rate}% of its “{marked}” images, {model} {verdict}: "
        f"reliance is {estimate(highest)}, against {estimate(control)} when trained without. "
        f"RWR-Gap goes from {before} to {after}."
    )


def _curves(rows: pd.DataFrame) -> Plot:
    figure, (left, right) = panels(2)
    for axes, metrics in ((left, list(METRICS)[:3]), (right, ["rwr_gap", "reliance"])):
        for metric in metrics:
            curve(axes, where(rows, metric=metric), "inject_p", METRICS[metric])
        axes.set(
            xlabel="Marked share of the class in training (%)", xticks=rows["inject_p"].unique()
        )
        axes.legend()
    left.set(ylabel="Accuracy", ylim=(-0.03, 1.03))
    return plot(figure, "Accuracy on the three test sets, and the two measures of leaning.")


def _table(rows: pd.DataFrame) -> Table:
    cells = [
        [f"{rate}%", *(estimate(one(at_rate, metric=metric)) for metric in METRICS)]
        for rate, at_rate in rows.groupby("inject_p")
    ]
    tested = one(rows, metric="auc", inject_p=0)["n"]
    return Table(f"Scores on {tested:,} test images.", ["Marked", *METRICS.values()], cells)
