"""The scores against the share of training images that carry the marker."""

import pandas as pd
from matplotlib.axes import Axes

from shortcut_audit.report.blocks import Block, Plot, Table
from shortcut_audit.report.context import Context
from shortcut_audit.report.pictures import curve, panels, plot
from shortcut_audit.report.sections.shortcut.view import by_rates, rates_label, series
from shortcut_audit.report.wording import estimate, one, where

METRICS = {
    "acc_easy": "Easy",
    "acc_robust": "Robust",
    "acc_conflict": "Conflict",
    "rwr_gap": "RWR-Gap",
    "reliance": "Reliance",
    "auc": "AUC, no marker",
}


def dose_finding(model: str, marker: str, marked: str, rows: pd.DataFrame) -> str:
    (_, control), *others = by_rates(rows)
    without = one(control, metric="reliance")
    if not others:
        return f"{model} never saw the {marker} marker; its reliance on it is {estimate(without)}."
    rates, strongest = others[-1]
    highest = one(strongest, metric="reliance")
    verdict = (
        "leans on it" if highest["low"] > max(without["high"], 0) else "is not shown to lean on it"
    )
    if highest["high"] < min(without["low"], 0):
        verdict = "takes it as a sign of the other classes"
    rest = f" and {rates.other_p:g}% of the others" if rates.other_p else ""
    before, after = (estimate(one(part, metric="rwr_gap")) for part in (control, strongest))
    return (
        f"Trained with the {marker} marker on {rates.inject_p:g}% of its “{marked}” images{rest}, "
        f"{model} {verdict}: reliance is {estimate(highest)}, against {estimate(without)} when "
        f"trained without. RWR-Gap goes from {before} to {after}."
    )


def dose_blocks(context: Context, summary: pd.DataFrame) -> list[Block]:
    tables = [
        _table(model.name, len(model.seeds), where(summary, model=model.name))
        for model in context.study.models
    ]
    return [_curves(summary), *tables]


def against_dose(axes: Axes, rows: pd.DataFrame, title: str) -> None:
    """A curve for each model."""
    for model, own in rows.groupby("model", sort=False):
        for points, label in series(own, model):
            curve(axes, points, "inject_p", label)
    axes.set(title=title, xlabel="Marked in training (%)")
    if rows["inject_p"].nunique() <= 6:
        axes.set_xticks(rows["inject_p"].unique())


def _curves(summary: pd.DataFrame) -> Plot:
    figure, all_axes = panels(3)
    for axes, metric in zip(all_axes, ("reliance", "rwr_gap", "auc"), strict=True):
        against_dose(axes, where(summary, metric=metric), METRICS[metric])
    all_axes[0].axhline(0, color="grey", linewidth=0.5)
    all_axes[0].legend()
    return plot(figure, "The two measures of leaning, and what is left without the marker.")


def _table(model: str, seeds: int, rows: pd.DataFrame) -> Table:
    cells = [
        [rates_label(rates), *(estimate(one(own, metric=metric)) for metric in METRICS)]
        for rates, own in by_rates(rows)
    ]
    tested = where(rows, metric="auc")["n"].iloc[0]
    over = f"the mean of {seeds} seeds, with intervals over seeds too" if seeds > 1 else "one seed"
    return Table(
        f"{model} on {tested:,} test images: {over}.", ["Marked", *METRICS.values()], cells
    )
