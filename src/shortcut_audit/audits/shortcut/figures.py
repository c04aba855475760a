"""Draws the plots and galleries of the marker benchmark's section."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter
from numpy.typing import ArrayLike, NDArray

from shortcut_audit.core.blocks import Gallery, Plot
from shortcut_audit.core.pictures import curve, gallery, panels, plot, under_heat
from shortcut_audit.core.wording import where

METRIC_LABELS = {
    "acc_easy": "Easy",
    "acc_robust": "Robust",
    "acc_conflict": "Conflict",
    "rwr_gap": "RWR-Gap",
    "reliance": "Reliance",
    "tpr_change": "Change in TPR",
    "fpr_change": "Change in FPR",
    "auc": "AUC, no marker",
    "auc_val": "Validation AUC, no marker",
    "marker_energy": "On the marker",
    "marker_energy_control": "Same place, no marker",
    "anatomy_energy": "On the anatomy",
    "anatomy_energy_control": "Anatomy, no marker",
}
STATE_STYLES: dict[str, dict[str, Any]] = {
    "right_reason": {"label": "Right for the right reason", "color": "#0072B2", "hatch": ""},
    "only_aligned": {
        "label": "Right only when the marker agrees",
        "color": "#D55E00",
        "hatch": "///",
    },
    "only_conflict": {"label": "Right only in conflict", "color": "#F0E442", "hatch": "..."},
    "wrong": {"label": "Wrong", "color": "#BBBBBB", "hatch": "xx"},
}
# The page is wide enough for the epochs of this many injection rates.
MAX_RATES_SHOWN = 5
# An axis has room for a tick at each of this many rates.
MAX_TICKS = 6


def rates_label(inject_p: float, other_p: float) -> str:
    return f"{inject_p:g}%, others {other_p:g}%" if other_p else f"{inject_p:g}%"


def by_rates(rows: pd.DataFrame) -> dict[str, pd.DataFrame]:
    """Groups the rows by the label of their injection rates. The control comes first."""
    groups = rows.groupby(["inject_p", "other_p"], sort=False)
    return {rates_label(*rates): rate_rows for rates, rate_rows in groups}


def dose_plot(summary: pd.DataFrame) -> Plot:
    figure, all_axes = _dose_panels(summary, ["reliance", "rwr_gap", "auc"], height=3)
    all_axes[0].axhline(0, color="grey", linewidth=0.5)
    return plot(figure, "Reliance, RWR-Gap and the AUC on unmarked images, by injection rate.")


def energy_plot(summary: pd.DataFrame, metrics: list[str]) -> Plot:
    """In `metrics`, each energy is followed by its control, with which it shares a scale."""
    figure, all_axes = _dose_panels(summary, metrics, height=2.7)
    for position, axes in enumerate(all_axes):
        axes.axhline(1, color="grey", linewidth=0.5)
        if position % 2:
            axes.sharey(all_axes[position - 1])
            axes.autoscale()
    return plot(figure, "Grad-CAM energies by injection rate.")


def _dose_panels(
    rows: pd.DataFrame, metrics: list[str], height: float
) -> tuple[Figure, list[Axes]]:
    """Draws a curve for each model, and for each injection rate of the other classes."""
    figure, all_axes = panels(len(metrics), height)
    for axes, metric in zip(all_axes, metrics, strict=True):
        for model, model_rows in where(rows, metric=metric).groupby("model", sort=False):
            for other_p, points in model_rows.groupby("other_p"):
                label = f"{model}, others {other_p:g}%" if other_p else model
                curve(axes, points, "inject_p", label)
        axes.set(title=METRIC_LABELS[metric], xlabel="Marked in training (%)")
        if rows["inject_p"].nunique() <= MAX_TICKS:
            axes.set_xticks(rows["inject_p"].unique())
    all_axes[0].legend()
    return figure, all_axes


def states_plot(model: str, summary: pd.DataFrame, epochs: pd.DataFrame) -> Plot:
    def stack(axes: Axes, x: ArrayLike, rows: pd.DataFrame, width: float) -> None:
        below = 0
        for state, style in STATE_STYLES.items():
            shares = where(rows, metric=state)["value"].to_numpy()
            axes.bar(x, shares, width, below, edgecolor="white", linewidth=0, **style)
            below = below + shares

    tracks = by_rates(epochs)
    positions = np.unique(np.linspace(0, len(tracks) - 1, MAX_RATES_SHOWN).round().astype(int))
    shown = [list(tracks)[position] for position in positions]
    widths = [len(shown) / 2.5 + 0.3] + [1] * len(shown)
    figure, (final, *over_epochs) = panels(len(widths), 2.7, widths)
    stack(final, [name.replace(", others ", "/").replace("%", "") for name in tracks], summary, 0.8)
    final.set(title="Epoch that was kept", xlabel="Marked in training (%)", ylim=(0, 1))
    final.tick_params(axis="x", rotation=90 if len(tracks) > MAX_RATES_SHOWN else 0)
    final.yaxis.set_major_formatter(PercentFormatter(1))
    for axes, name in zip(over_epochs, shown, strict=True):
        stack(axes, tracks[name]["epoch"].unique().astype(int), tracks[name], 1)
        axes.set(title=name.replace(", ", "\n"), xlabel="Epoch", ylim=(0, 1), yticks=[])
        axes.xaxis.set_major_locator(MaxNLocator(3, integer=True, min_n_ticks=1))
        axes.margins(x=0)
    figure.legend(handles=final.containers, loc="outside lower center", ncols=len(STATE_STYLES))
    return plot(figure, f"The states under “{model}”, by injection rate and during training.")


def triplet_gallery(triplet: pd.DataFrame, images: NDArray[np.uint8], marked: str) -> Gallery:
    """Shows one model on the three test sets, or an input and two models' maps of it."""
    is_one_model = triplet["kind"].iloc[0] == "sets"
    rows, notes, names = [], [], []
    for strip, strip_rows in triplet.groupby("strip", sort=False):
        first, layers = strip_rows.iloc[0], images[strip_rows.index]
        if strip == "input":
            rows.append(("Input", layers[:, :3]))
            notes.append(strip_rows["pick"].tolist())
            continue
        names.append(f"“{first['model']}” at {rates_label(first['inject_p'], first['other_p'])}")
        title = strip.capitalize() if is_one_model else names[-1]
        rows.append((title, under_heat(layers[:, :3], layers[:, 3])))
        notes.append([_note(panel, is_one_model) for _, panel in strip_rows.iterrows()])
    caption = (
        f"{names[0]} across the three test sets. Extreme images are those that the marker moves "
        "most."
        if is_one_model
        else f"{names[0]} and {names[1]} on the same “{marked}” images. Extreme images are chosen "
        "so that the first model looks at the marker and the second at the body, and are not "
        "typical."
    )
    key = f"p is the probability of “{marked}” under the first seed, and E is the marker's energy."
    return replace(gallery(rows, f"{caption} {key}"), notes=notes)


def _note(panel: pd.Series, with_pick: bool) -> str:
    energy = "no map" if pd.isna(panel["marker_energy"]) else f"E {panel['marker_energy']:.1f}"
    note = f"p {panel['probability']:.2f}, {energy}"
    return f"{panel['pick']}\n{note}" if with_pick else note
