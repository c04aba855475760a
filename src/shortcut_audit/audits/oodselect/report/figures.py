"""Plots r and the class shares against the subset's size, and the models on probit axes."""

import numpy as np
from matplotlib.axis import Axis

from shortcut_audit.audits.oodselect.evidence import ALL, INVERSE, SELECTED
from shortcut_audit.audits.oodselect.objective import probit
from shortcut_audit.audits.oodselect.report.selection import METHODS
from shortcut_audit.audits.oodselect.selection import Selection
from shortcut_audit.core.blocks import Plot
from shortcut_audit.core.pictures import COLOURS, MARKERS, curve, panels, plot
from shortcut_audit.core.summaries import Row
from shortcut_audit.core.wording import SIGNED, number, one, where

PERCENTS = np.array([0.1, 1, 2, 5, 10, 20, 30, 40, 50, 60, 70, 80, 90, 95, 98, 99, 99.9])


def by_size(selection: Selection) -> Plot:
    figure, (left, right) = panels(2, height=3.6)
    r = where(selection.summary, models="test", metric="pearson")
    left.axhline(one(r, method=ALL)["value"], color="grey", ls="--", label="Whole pool")
    left.axhline(INVERSE, color="grey", ls=":", lw=0.8)
    for (method, name), colour in zip(METHODS.items(), COLOURS, strict=False):
        if where(r, method=method)["value"].notna().any():
            left.set_prop_cycle(color=[colour])
            curve(left, where(r, method=method), "size", name)
    left.set(xlabel="Size of the subset", ylabel="r", ylim=(-1.05, 1.05))
    shares = selection.class_shares
    common = shares.groupby("class_name")["share"].max().nlargest(len(COLOURS)).index
    lines = [
        right.plot("size", "share", marker=mark, ms=4, data=where(shares, class_name=name))[0]
        for name, mark in zip(common, MARKERS, strict=False)
    ]
    right.set(xlabel="Size of the subset", ylabel="Share of the class", ylim=(0, 1.02))
    left.legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=3, columnspacing=1)
    right.legend(lines, common, loc="lower left", bbox_to_anchor=(0, 1), ncols=4, columnspacing=1)
    caption = (
        "Left: r on held-out models; below the dotted line, better models do worse. Right: the "
        "commonest classes in the selected subsets; the last size is the whole pool."
    )
    return plot(figure, caption)


def lines(selection: Selection, size: int) -> Plot:
    figure, both = panels(2, height=3.4)
    r = where(selection.summary, models="test", metric="pearson")
    chosen: dict[str, Row] = {
        "Whole pool": {"method": ALL},
        f"Subset of {size:,}": {"method": SELECTED, "size": size},
    }
    for axes, (name, keys) in zip(both, chosen.items(), strict=True):
        models = where(selection.accuracies, split="test", **keys)
        # A perfect score has no probit: it is drawn half a sample short.
        least = 0.5 / models["size"]
        x, y = probit(models["id_accuracy"]), probit(models["accuracy"].clip(least, 1 - least))
        for position, (family, members) in enumerate(models.groupby("family")):
            marker = MARKERS[position % len(MARKERS)]
            axes.plot(x[members.index], y[members.index], marker, ms=3.5, alpha=0.7, label=family)
        ends = np.array([x.min(), x.max()])
        axes.plot(ends, np.polyval(np.polyfit(x, y, 1), ends), color="grey")
        value = one(r, **keys)["value"]
        title = f"{name}: r is {'not defined' if np.isnan(value) else number(value, SIGNED)}"
        axes.set(title=title, xlabel="Accuracy on the source", ylabel="Accuracy on the target")
        for axis in (axes.xaxis, axes.yaxis):
            _in_percent(axis)
    figure.legend(*both[0].get_legend_handles_labels(), loc="outside upper left", ncols=5)
    return plot(figure, "Each point is one held-out model. The axes are on the probit scale.")


def _in_percent(axis: Axis) -> None:
    """Puts ticks at round accuracies, as finely as the range needs."""
    low, high = axis.get_view_interval()
    for percents in (PERCENTS, *(np.arange(step, 100, step) for step in (5, 2, 1, 0.5, 0.1))):
        positions = probit(percents / 100)
        if (within := (positions >= low) & (positions <= high)).sum() >= 3:
            break
    stride = 1 + within.sum() // 9
    axis.set_ticks(
        positions[within][::stride], [f"{percent:.3g}%" for percent in percents[within][::stride]]
    )
