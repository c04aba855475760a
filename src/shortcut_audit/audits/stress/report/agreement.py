"""Forecast against reality, over all models and the shifts whose target has labels."""

import pandas as pd

from shortcut_audit.audits.stress.report.view import PLOTTED, TESTS, label_of
from shortcut_audit.audits.stress.results import Results
from shortcut_audit.core.blocks import Block, Heading, Plot, Table
from shortcut_audit.core.pictures import panels, plot
from shortcut_audit.core.wording import count, estimate, one, where

POINT = ["shift", "model", "seed", "metric"]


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
        for _, rows in forecasts.groupby(["test", "generator"], dropna=False, sort=False):
            label = label_of(rows.iloc[0].drop("unreliable"))
            own = where(rows, metric=f"{score}_change")
            (dots,) = axes.plot(
                own["value_real"], own["value"], "o", markerfacecolor="none", label=label
            )
            trusted = own[own["unreliable"].isna()]
            axes.plot(trusted["value_real"], trusted["value"], "o", color=dots.get_color())
            axes.hlines(
                own["value"], own["low_real"], own["high_real"], color=dots.get_color(), alpha=0.25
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
        "Each point is one model, seed and shift, with the interval of its real change. A right "
        "forecast lies on the line, and an unreliable one is hollow."
    )
    return plot(figure, caption)


def _table(overall: pd.DataFrame) -> Table:
    """Of each classical test, the strength that does best."""
    cells = []
    for score in ("auc", "fpr"):
        rows = where(overall, score=f"{score}_change")
        errors = where(rows, metric="mae").sort_values("value", kind="stable")
        kinds = errors["test"].str.partition("=")[0] if len(errors) else errors["test"]
        for _, error in errors[errors["test"].isin(TESTS) | ~kinds.duplicated()].iterrows():
            own = where(rows, test=error["test"])
            own = where(own, generator=error["generator"]) if pd.notna(error["generator"]) else own
            ranks = [one(own, metric=name) for name in ("pearson", "kendall")]
            told = [estimate(rank) if pd.notna(rank["value"]) else "\N{EN DASH}" for rank in ranks]
            cells.append([score.upper(), label_of(error), estimate(error, ".3f"), *told])
    caption = (
        f"Predicted against real changes, over {count(overall['n'].max(), 'point')}, the best "
        "first. Each classical test stands at its best strength, which only hindsight knows. "
        "The real changes are noisy themselves, and points that share a model or shift are not "
        "independent. A correlation needs three points, and a forecast that varies."
    )
    return Table(
        caption, ["Change in", "Test", "Mean error", "Pearson's r", "Kendall's tau"], cells
    )
