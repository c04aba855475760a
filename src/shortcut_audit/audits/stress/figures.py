"""Draws the plots and galleries of the stress test's section."""

import math
from collections.abc import Iterator
from dataclasses import replace
from itertools import cycle

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from numpy.typing import NDArray
from scipy.ndimage import gaussian_filter1d

from shortcut_audit.audits.protocol import Context
from shortcut_audit.audits.stress.forecasts import POINT
from shortcut_audit.core.blocks import Block, Gallery, Plot, Text
from shortcut_audit.core.pictures import (
    COLOURS,
    DASHES,
    MARKERS,
    curve,
    forest,
    framed,
    gallery,
    grid,
    panels,
    plot,
)
from shortcut_audit.core.wording import PERCENT, count, estimate, one, where
from shortcut_audit.data.samples import class_names
from shortcut_audit.edits.config import COLOUR_KINDS, Perturbations, name_of, neutral
from shortcut_audit.generators.store import COUNTERFACTUAL, Store

SCORES = {
    "auc": "AUC",
    "tpr_at_fpr": "TPR at the fixed FPR",
    "tpr": "TPR, frozen threshold",
    "fpr": "FPR, frozen threshold",
    "accuracy": "Accuracy",
    "balanced_accuracy": "Balanced accuracy",
    "calibration_error": "Calibration error",
}
PLOTTED = {f"{score}_change": SCORES[score] for score in ("auc", "tpr", "fpr", "accuracy")}
TEST_LABELS = {
    "source": "Source",
    "counterfactual": "Forecast",
    "null_edit": "Null edit",
    "confidence": "From confidence",
    "real": "Real target",
    "no_change": "No change",
}
# The page is wide enough for this many panels.
MAX_PANELS = 6
# It is wide enough for this many images.
SHOWN_IMAGES = 8
# The frame around an artefact reaches this many pixels to each side, which encloses its patch.
FRAME_RADIUS = 4
# A histogram with this many bins looks like a smooth density,
DENSITY_BINS = 120
# once it is blurred over this many of them.
DENSITY_SIGMA = 4


def label_of(row: pd.Series) -> str:
    """Names a row's test, with its generator and whether the forecast is unreliable."""
    name = TEST_LABELS.get(row["test"], row["test"])
    doubt = ", unreliable" if pd.notna(row.get("unreliable")) else ""
    return f"{name} ({row['generator']}{doubt})" if pd.notna(row["generator"]) else name


def main_tests(rows: pd.DataFrame) -> dict[str, pd.DataFrame]:
    """Groups the rows by label, without the classical tests and a target that has no labels."""
    return {
        label_of(test_rows.iloc[0]): test_rows
        for test in TEST_LABELS
        for _, test_rows in where(rows, test=test).groupby("generator", dropna=False, sort=False)
        if test_rows["n"].any()
    }


def changes_plot(rows: pd.DataFrame) -> Plot:
    tests = main_tests(rows[rows["test"] != "source"])
    figure, all_axes = panels(len(PLOTTED), height=0.8 + 0.3 * len(tests))
    for axes, (metric, name) in zip(all_axes, PLOTTED.items(), strict=True):
        axes.axvline(0, color="grey", linewidth=0.8)
        forest(axes, where(pd.concat(tests), metric=metric), list(tests))
        axes.locator_params(axis="x", nbins=3)
        axes.set_xlabel(name)
        axes.label_outer()
    caption = (
        'The change from the source. "From confidence" needs no generator and no label: it takes '
        "the model's calibrated probabilities on the real target images at their word, and assumes "
        "that the classes are as common there as in the source."
    )
    return plot(figure, caption)


def perturbation_plots(rows: pd.DataFrame, settings: Perturbations, grey: bool) -> Iterator[Plot]:
    """Spreads the classical tests evenly over as few plots as they fit in."""
    skipped = COLOUR_KINDS if grey else ()
    kinds = [(kind, strengths) for kind, strengths in settings if strengths and kind not in skipped]
    plots = math.ceil(len(kinds) / MAX_PANELS)
    for number in range(plots):
        start, stop = number * len(kinds) // plots, (number + 1) * len(kinds) // plots
        yield _perturbation_plot(rows, kinds[start:stop])


def _perturbation_plot(rows: pd.DataFrame, kinds: list[tuple[str, list[float]]]) -> Plot:
    figure, all_axes = grid(2, len(kinds), height=3.8)
    for line, score in zip(all_axes, ("auc", "fpr"), strict=True):
        changes = where(rows, metric=f"{score}_change")
        levels = main_tests(changes[changes["test"].isin(["counterfactual", "real"])])
        for axes, (kind, strengths) in zip(line, kinds, strict=True):
            points = [{**one(changes, test=name_of(kind, s)), "strength": s} for s in strengths]
            unchanged = {"strength": neutral(kind), "value": 0, "low": 0, "high": 0}
            curve(axes, pd.DataFrame([*points, unchanged]), "strength", "Classical test")
            for number, (label, level) in enumerate(levels.items()):
                place = 1 + number % (len(COLOURS) - 1)
                style = {"color": COLOURS[place], "ls": DASHES[place], "lw": 1, "label": label}
                axes.axhline(one(level)["value"], **style)
            axes.set(xlabel=kind, ylabel=f"Change in {score.upper()}")
            axes.label_outer()
    caption = (
        "Classical tests: the change from the source at each strength. Negative blur sharpens, and "
        "negative noise smooths."
    )
    return _with_legend(figure, caption)


def components_plot(components: pd.DataFrame, realism: pd.DataFrame, model: str) -> Plot:
    by_component = components.groupby("component")
    figure, all_axes = panels(len(by_component), height=2.4)
    for axes, (component, rows) in zip(all_axes, by_component, strict=True):
        edges = np.histogram_bin_edges(rows["position"], DENSITY_BINS)
        for _, images in rows.groupby(["test", "generator"], dropna=False, sort=False):
            histogram, _ = np.histogram(images["position"], edges, density=True)
            density = gaussian_filter1d(histogram, DENSITY_SIGMA)
            label = label_of(images.iloc[0]).replace("Forecast", "Generated")
            dashes = DASHES[len(axes.lines) % len(DASHES)]
            axes.plot((edges[1:] + edges[:-1]) / 2, density, linestyle=dashes, label=label)
        explained = rows["explained"].iloc[0]
        axes.set(xlabel=f"Component {component} ({explained:.0%} of the variance)", yticks=[])
    closed = (f"“{row['generator']}” {estimate(row, PERCENT)}" for _, row in realism.iterrows())
    caption = (
        f"The images in the principal components of the features of {model}. The share of the "
        f"distance between the domains that was closed, in all features: {'; '.join(closed)}. The "
        "remaining distance may be the generator's fault, or the difference between the patients."
    )
    return _with_legend(figure, caption)


def agreement_plot(summary: pd.DataFrame) -> Plot:
    runs = summary.dropna(subset=["seed", "value"])
    points = runs.merge(where(runs, test="real"), on=POINT, suffixes=("", "_real"))
    forecasts = points[points["test"].isin(["counterfactual", "confidence"])]
    forecasters = forecasts.groupby(["test", "generator"], dropna=False, sort=False)
    figure, all_axes = panels(len(PLOTTED), height=2.8)
    for axes, (metric, name) in zip(all_axes, PLOTTED.items(), strict=True):
        for (_, rows), mark in zip(forecasters, cycle(MARKERS), strict=False):
            label, changes = label_of(rows.iloc[0].drop("unreliable")), where(rows, metric=metric)
            real, predicted = changes["value_real"], changes["value"]
            (dots,) = axes.plot(real, predicted, mark, markerfacecolor="none", label=label)
            color, reliable = dots.get_color(), changes["unreliable"].isna()
            axes.plot(real[reliable], predicted[reliable], mark, color=color)
            axes.hlines(predicted, changes["low_real"], changes["high_real"], color, alpha=0.25)
        ends = (*axes.get_xlim(), *axes.get_ylim(), 0)
        limits = min(ends), max(ends)
        axes.axline((0, 0), slope=1, color="grey", linewidth=0.8)
        axes.set(xlim=limits, ylim=limits, aspect=1, xlabel="Real change")
        axes.set_title(name, size="medium")
        axes.locator_params(nbins=4)
    all_axes[0].set_ylabel("Predicted change")
    caption = (
        "Each point is one model, seed and shift, with the interval of its real change. A correct "
        "forecast lies on the line, and an unreliable one is hollow."
    )
    return _with_legend(figure, caption)


def _with_legend(figure: Figure, caption: str) -> Plot:
    figure.legend(*figure.axes[0].get_legend_handles_labels(), loc="outside upper center", ncols=4)
    return plot(figure, caption)


def artefact_gallery(context: Context, artefacts: pd.DataFrame, store: Store) -> Gallery:
    worst = where(artefacts, generator=store.generator).nlargest(SHOWN_IMAGES, "score")
    originals, counterfactuals = _pairs(context, store, worst)
    places = zip(counterfactuals, worst["x"], worst["y"], strict=True)
    marked = np.array([framed(image, x, y, FRAME_RADIUS) for image, x, y in places])
    caption = (
        f"The counterfactuals from “{store.generator}” with the highest artefact score. The frame "
        "marks the place that differs most from both the original and every real target image."
    )
    if len(real := artefacts.loc[artefacts["generator"].isna(), "score"]):
        median, most = real.median(), real.max()
        caption += f" Half of the real images score under {median:.2f}, and all under {most:.2f}."
    pictures = gallery([("Factual", originals), (store.generator, marked)], caption)
    return replace(pictures, notes=[[], [f"{score:.2f}" for score in worst["score"]]])


def flip_gallery(context: Context, flips: pd.DataFrame, store: Store, model: str) -> Block:
    flips = where(flips, generator=store.generator)
    if flips.empty:
        return Text(f"No counterfactual from “{store.generator}” flips a decision of {model}.")
    shown = flips.nlargest(SHOWN_IMAGES, "swing")
    originals, counterfactuals = _pairs(context, store, shown)
    caption = (
        f"The counterfactuals from “{store.generator}” flip {count(len(flips), 'decision')} of "
        f"{model}. The images shown moved its probability furthest. Below each image is the "
        "decision."
    )
    classes, rows = dict(enumerate(class_names(context.samples))), list(shown.itertuples())
    before = [f"{classes[row.before]}\ntrue: {classes.get(row.label, 'unknown')}" for row in rows]
    pictures = gallery([("Factual", originals), (store.generator, counterfactuals)], caption)
    return replace(pictures, notes=[before, [classes[row.after] for row in rows]])


def _pairs(context: Context, store: Store, shown: pd.DataFrame) -> tuple[NDArray[np.uint8], ...]:
    """Returns the originals and the counterfactuals of these samples."""
    table = store.table()
    positions = pd.Index(table["sample_id"]).get_indexer(shown["sample_id"])
    return context.images[table.index[positions]], store.images(COUNTERFACTUAL)[positions]
