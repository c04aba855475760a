"""A task's curves: ROC, calibration, the scores of each class, and net benefit."""

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING

import pandas as pd

from shortcut_audit.core.blocks import Block, Plot, Table, Text
from shortcut_audit.core.pictures import COLOURS, DASHES, MARKERS, panel, plot
from shortcut_audit.core.wording import where

if TYPE_CHECKING:
    from matplotlib.axes import Axes

EVERYONE = "All images"
TITLES = {
    "roc": ("ROC curve", "1 \N{MINUS SIGN} specificity", "Sensitivity"),
    "calibration": ("Calibration curve", "Predicted probability", "Observed share"),
}
# Each has its caption for two classes, and for more.
CAPTIONS = {
    "roc": (
        "The rates at every threshold. A marker shows those at the threshold in use.",
        "The rates at every threshold, with the classes pooled. A marker shows the model's own.",
    ),
    "calibration": (
        "On the diagonal, the model's probabilities mean what they say.",
        "On the diagonal, the probability of the likeliest class means what it says.",
    ),
}
STRATEGIES = {
    "net_benefit": "Act from that score on",
    "net_benefit_at_threshold": "Act on the model's decision",
    "treat_all": "Treat all",
    "treat_none": "Treat none",
}


def curve_plots(curves: pd.DataFrame, threshold: float | None) -> Iterator[Plot]:
    for curve, (title, across, up) in TITLES.items():
        figure, axes = panel()
        axes.plot([0, 1], [0, 1], color="lightgrey", linewidth=0.8)
        for number, (name, rows) in enumerate(_sites(curves).items()):
            _draw(axes, rows, curve, name, number - 1)
        axes.set(title=title, xlabel=across, ylabel=up)
        axes.legend(fontsize="small")
        yield plot(figure, CAPTIONS[curve][threshold is None])
    if len(bins := where(curves, curve="scores")):
        yield _scores(bins, threshold)


def _sites(curves: pd.DataFrame) -> dict[str, pd.DataFrame]:
    names = (curves["attribute"] + " " + curves["level"]).fillna(EVERYONE)
    return {name: curves[names == name] for name in names.unique()}


def _draw(axes: "Axes", rows: pd.DataFrame, curve: str, name: str, number: int) -> None:
    colour, mark, points = COLOURS[number], MARKERS[number + 1], where(rows, curve=curve)
    marker = mark if curve == "calibration" else ""
    line = {"linestyle": DASHES[number + 1], "marker": marker, "markersize": 4, "label": name}
    axes.plot(points["x"], points["y"], color=colour, **line)
    if curve == "roc":
        point = where(rows, curve="operating_point")
        axes.plot(point["x"], point["y"], mark, color=colour)


def _scores(bins: pd.DataFrame, threshold: float | None) -> Plot:
    figure, axes = panel()
    for dash, (name, own) in zip(DASHES, bins.groupby("class_name", sort=False), strict=False):
        label = f"{name}: {own['n'].sum():,}"
        axes.stairs(
            own["y"], [*own["low"], own["high"].iloc[-1]], linestyle=dash, label=label, lw=1.5
        )
    if threshold is not None:
        axes.axvline(threshold, color="black", linewidth=1, label="Threshold")
    across = "Probability of the predicted class" if threshold is None else "Score"
    axes.set(title="Distribution of the scores", xlabel=across, ylabel="Share of the cases")
    axes.legend(fontsize="small")
    return plot(figure, "The less the two overlap, the better the model tells them apart.")


def confusion_table(curves: pd.DataFrame, labelled: int) -> Iterator[Table]:
    matrices = {name: where(rows, curve="confusion") for name, rows in _sites(curves).items()}
    classes = list(matrices[EVERYONE]["class_name"].unique())
    cells = [
        ["" if number else name, true, *(f"{n:,}" for n in where(rows, class_name=true)["n"])]
        for name, rows in matrices.items()
        for number, true in enumerate(classes)
    ]
    if cells:
        caption = "The number of cases by their label and by what the model says."
        if matrices[EVERYONE]["n"].sum() > labelled:
            caption += " The images without a label are estimated from the rest."
        yield Table(caption, ["Images", "Labelled", *(f"Predicted {c}" for c in classes)], cells)


def benefit_blocks(curves: pd.DataFrame) -> Iterator[Block]:
    """Says for each class where the model is of use. One class alone also gets its curve."""
    rows = curves[curves["curve"].isin(STRATEGIES)]
    for name, own in rows.groupby("class_name", sort=False):
        lines = {curve: points.set_index("x") for curve, points in own.groupby("curve")}
        everyone = lines["treat_all"]["y"]
        # At each risk, treating all gains (prevalence - risk) / (1 - risk).
        prevalence = everyone.iloc[0] * (1 - everyone.index[0]) + everyone.index[0]
        better = everyone.index[lines["net_benefit_at_threshold"]["low"] > everyone.clip(lower=0)]
        where_better = "at no risk"
        if len(better):
            where_better = (
                f"where a risk of {100 * better[0]:g}% to {100 * better[-1]:g}% calls for action"
            )
        yield Text(
            f"At a prevalence of {100 * prevalence:.2g}%, the model's decisions on “{name}” surely "
            f"do better than treating all and than treating none {where_better}. That includes "
            "whatever a shortcut earns in these images."
        )
        if rows["class_name"].nunique() == 1:
            yield _decision_curve(lines, prevalence, max([3 * prevalence, *(1.3 * better[-1:])]))


def _decision_curve(lines: Mapping[str, pd.DataFrame], prevalence: float, end: float) -> Block:
    figure, axes = panel()
    for number, (curve, label) in enumerate(STRATEGIES.items()):
        line, colour = lines[curve], COLOURS[number]
        axes.plot(line["y"], color=colour, linestyle=DASHES[number], label=label)
        axes.fill_between(line.index, line["low"], line["high"], color=colour, alpha=0.15, lw=0)
    axes.set(xlim=(0, min(end, 1)), ylim=(-0.2 * prevalence, 1.1 * prevalence))
    axes.ticklabel_format(axis="y", scilimits=(-3, 3))  # Longer numbers would not fit the margin.
    axes.set(title="Decision curve", xlabel="Risk from which one would act", ylabel="Net benefit")
    axes.legend(fontsize="small")
    caption = (
        "Net benefit is the true positives for each patient, less the false positives times the "
        "odds of the risk. The prevalence is the required one, or else that of the test images."
    )
    return plot(figure, caption)
