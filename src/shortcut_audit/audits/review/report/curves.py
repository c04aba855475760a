"""A task's ROC curve, calibration curve and confusion matrix, overall and by site."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import pandas as pd

from shortcut_audit.core.blocks import Block, Table
from shortcut_audit.core.wording import where

if TYPE_CHECKING:
    from matplotlib.axes import Axes

TITLES = {
    "roc": ("ROC curve", "1 \N{MINUS SIGN} specificity", "Sensitivity"),
    "calibration": ("Calibration curve", "Predicted probability", "Observed share"),
}


def curve_blocks(curves: pd.DataFrame) -> Iterator[Block]:
    # Matplotlib is imported only once a page is asked for.
    from shortcut_audit.core.pictures import panels, plot

    names = (curves["attribute"] + " " + curves["level"]).fillna("All images")
    sites = {name: curves[names == name] for name in names.unique()}
    figure, both = panels(2, height=3.5)
    for axes, (curve, (title, across, up)) in zip(both, TITLES.items(), strict=True):
        axes.plot([0, 1], [0, 1], color="lightgrey", linewidth=0.8)
        for number, (name, rows) in enumerate(sites.items()):
            _draw(axes, rows, curve, name, number - 1)
        axes.set(title=title, xlabel=across, ylabel=up, aspect=1)
    figure.legend(*both[1].get_legend_handles_labels(), loc="outside right center")
    matrices = {name: where(rows, curve="confusion") for name, rows in sites.items()}
    classes = list(matrices["All images"]["class_name"].unique())
    caption = "A marker on a ROC curve is the operating point."
    caption += " Its classes are pooled, and calibration is of the likeliest." * (len(classes) != 2)
    yield plot(figure, caption)
    cells = [
        [name * (not number), true, *(f"{n:,}" for n in where(rows, class_name=true)["n"])]
        for name, rows in matrices.items()
        for number, true in enumerate(classes)
    ]
    if cells:
        header = ["Images", "Labelled", *(f"Predicted {name}" for name in classes)]
        yield Table("The confusion matrix, overall and by site.", header, cells)


def _draw(axes: "Axes", rows: pd.DataFrame, curve: str, name: str, number: int) -> None:
    from shortcut_audit.core.pictures import COLOURS, DASHES, MARKERS

    colour, mark, points = COLOURS[number], MARKERS[number + 1], where(rows, curve=curve)
    marker = mark if curve == "calibration" else ""
    line = {"linestyle": DASHES[number + 1], "marker": marker, "markersize": 4, "label": name}
    axes.plot(points["x"], points["y"], color=colour, **line)
    if curve == "roc":
        point = where(rows, curve="operating_point")
        axes.plot(point["x"], point["y"], mark, color=colour)
