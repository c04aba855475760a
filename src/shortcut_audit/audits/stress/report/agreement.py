"""Forecast against reality, over all models and the shifts whose target has labels."""

from itertools import cycle

import pandas as pd

from shortcut_audit.audits.stress.agreement import POINT
from shortcut_audit.audits.stress.report.view import PLOTTED, TEST_LABELS, label_of
from shortcut_audit.audits.stress.results import Results
from shortcut_audit.core.blocks import Block, Heading, Plot, Table
from shortcut_audit.core.pictures import MARKERS, panels, plot
from shortcut_audit.core.wording import count, estimate, one, where


def agreement_blocks(tables: Results) -> list[Block]:
    if tables.agreement.empty:
        return []
    overall = tables.agreement[tables.agreement["shift"].isna()]
    return [Heading("Forecast against reality"), _scatter(tables.summary), _table(overall)]


def _scatter(summary: pd.DataFrame) -> Plot:
    runs = summary.dropna(subset=["seed", "value"])
    points = runs.merge(
        where(runs, test="real")[[*POINT, "value", "low", "high"]], on=POINT, suffixes=("", "_real")
    )
    forecasts = points[points["test"].isin(["counterfactual", "confidence"])]
    figure, all_axes = panels(len(PLOTTED), height=2.8)
    for axes, (score, name) in zip(all_axes, PLOTTED.items(), strict=True):
        forecasters = forecasts.groupby(["test", "generator"], dropna=False, sort=False)
        for (_, rows), mark in zip(forecasters, cycle(MARKERS), strict=False):
            label = label_of(rows.iloc[0].drop("unreliable"))
            changes = where(rows, metric=f"{score}_change")
            (dots,) = axes.plot(
                changes["value_real"], changes["value"], mark, markerfacecolor="none", label=label
            )
            trusted = changes[changes["unreliable"].isna()]
            axes.plot(trusted["value_real"], trusted["value"], mark, color=dots.get_color())
            axes.hlines(
                changes["value"],
                changes["low_real"],
                changes["high_real"],
                color=dots.get_color(),
                alpha=0.25,
            )
        limits = (
            min(*axes.get_xlim(), *axes.get_ylim(), 0),
            max(*axes.get_xlim(), *axes.get_ylim(), 0),
        )
        axes.axline((0, 0), slope=1, color="grey", linewidth=0.8)
        axes.set(xlim=limits, ylim=limits, aspect=1, xlabel="Real change")
        axes.set_title(name, size="medium")
        axes.locator_params(nbins=4)
    all_axes[0].set_ylabel("Predicted change")
    figure.legend(*all_axes[0].get_legend_handles_labels(), loc="outside upper center", ncols=4)
    caption = (
        "Each point is one model, seed and shift, with the interval of its real change. A correct "
        "forecast lies on the line, and an unreliable one is hollow."
    )
    return plot(figure, caption)


def _table(overall: pd.DataFrame) -> Table:
    """Shows each classical test only at the strength that forecasts best."""
    cells = []
    for score in ("auc", "fpr"):
        rows = where(overall, score=f"{score}_change")
        errors = where(rows, metric="mae").sort_values("value", kind="stable")
        kinds = errors["test"].str.partition("=")[0] if len(errors) else errors["test"]
        for _, error in errors[errors["test"].isin(TEST_LABELS) | ~kinds.duplicated()].iterrows():
            test_rows = where(rows, test=error["test"])
            test_rows = (
                where(test_rows, generator=error["generator"])
                if pd.notna(error["generator"])
                else test_rows
            )
            correlations = [one(test_rows, metric=name) for name in ("pearson", "kendall")]
            formatted = [
                estimate(row) if pd.notna(row["value"]) else "\N{EN DASH}" for row in correlations
            ]
            cells.append([score.upper(), label_of(error), estimate(error, ".3f"), *formatted])
    caption = (
        f"Predicted against real changes, over {count(overall['n'].max(), 'point')}, the best "
        "first. Each classical test is shown at its best strength, which is known only in "
        "hindsight. The real changes are noisy themselves, and points that share a model or shift "
        "are not independent. A correlation needs three points, and a forecast that varies."
    )
    return Table(
        caption, ["Change in", "Test", "Mean error", "Pearson's r", "Kendall's tau"], cells
    )
