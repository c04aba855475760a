"""The scores against the share of training images that carry the marker."""

import pandas as pd
from matplotlib.axes import Axes

from shortcut_audit.audits.protocol import Context
from shortcut_audit.audits.shortcut.report.view import by_rates, rates_label, series
from shortcut_audit.core.blocks import Block, Plot, Table
from shortcut_audit.core.pictures import curve, panels, plot
from shortcut_audit.core.wording import estimate, one, where

PUBLISHED = {
    "acc_easy": "Easy",
    "acc_robust": "Robust",
    "acc_conflict": "Conflict",
    "rwr_gap": "RWR-Gap",
}
OURS = {
    "reliance": "Reliance",
    "tpr_change": "Change in TPR",
    "fpr_change": "Change in FPR",
    "auc": "AUC, no marker",
    "auc_val": "Validation AUC, no marker",
}
METRIC_LABELS = PUBLISHED | OURS


def dose_blocks(context: Context, summary: pd.DataFrame) -> list[Block]:
    tables = [
        _table(model.name, len(model.seeds), where(summary, model=model.name), metrics)
        for model in context.study.trained
        for metrics in (PUBLISHED, OURS)
    ]
    return [_curves(summary), *tables]


def against_dose(axes: Axes, rows: pd.DataFrame, title: str) -> None:
    """Draws a curve for each model."""
    for model, model_rows in rows.groupby("model", sort=False):
        for points, label in series(model_rows, model):
            curve(axes, points, "inject_p", label)
    axes.set(title=title, xlabel="Marked in training (%)")
    if rows["inject_p"].nunique() <= 6:
        axes.set_xticks(rows["inject_p"].unique())


def _curves(summary: pd.DataFrame) -> Plot:
    figure, all_axes = panels(3)
    for axes, metric in zip(all_axes, ("reliance", "rwr_gap", "auc"), strict=True):
        against_dose(axes, where(summary, metric=metric), METRIC_LABELS[metric])
    all_axes[0].axhline(0, color="grey", linewidth=0.5)
    all_axes[0].legend()
    return plot(figure, "Reliance, RWR-Gap and the AUC on unmarked images, by injection rate.")


def _table(model: str, seeds: int, rows: pd.DataFrame, metrics: dict[str, str]) -> Table:
    cells = [
        [rates_label(rates), *(estimate(one(rate_rows, metric=metric)) for metric in metrics)]
        for rates, rate_rows in by_rates(rows)
    ]
    n_images = where(rows, metric="auc")["n"].iloc[0]
    seeds_note = (
        f"the mean of {seeds} seeds, with intervals over seeds too" if seeds > 1 else "one seed"
    )
    return Table(
        f"“{model}” on {n_images:,} test images: {seeds_note}.",
        ["Marked", *metrics.values()],
        cells,
    )
