"""Explanations beside their originals, their mean change, and TA against OTA."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from matplotlib.axes import Axes

from shortcut_audit.audits.explanations.results import View, label_of
from shortcut_audit.core.blocks import Gallery, Plot
from shortcut_audit.core.pictures import COLOURS, difference, gallery, grid, panels, plot
from shortcut_audit.core.seeds import seed_for
from shortcut_audit.core.wording import PERCENT, number

EXAMPLES_SHOWN, GAIN, MOST_TARGETS_IN_PLOT = 8, 2, 10
SHAPES = "os^DvP*X"
METHOD_COLOURS = dict(zip(("guided", "untrained", "unguided"), COLOURS, strict=False))


def examples(view: View) -> Gallery:
    results, run = view.results, view.runs[0]
    candidates = view.rows("explanations", run).reset_index(drop=True)
    candidates = candidates[~candidates["already_target"] & (candidates["draw"] == 0)]
    candidates = candidates.loc[candidates["case"].map(seed_for).sort_values().index]
    # The targets take turns, so that a rare one is shown too.
    turns = candidates.groupby("target").cumcount().sort_values(kind="stable")
    shown = candidates.loc[turns.index[:EXAMPLES_SHOWN]].sort_values("target")
    before = results.originals[results.tables["cases"].loc[shown.index, "image"]]
    after, control = (results.generated[r.key][shown.index] for r in (run, view.untrained))
    rows = {
        "Original": before,
        "Explanation": after,
        "Difference": difference(after, before, GAIN),
        "Untrained model": control,
    }
    scores = zip(shown["target_confidence"], shown["ota"], strict=True)
    notes = [
        list(shown["source"]),
        [f"to {target}" for target in shown["target"]],
        [
            f"model {number(confidence, PERCENT)}, oracles {number(ota, PERCENT)}"
            for confidence, ota in scores
        ],
        [],
    ]
    caption = (
        f"The cases are drawn at random. Differences are enlarged {GAIN} times, and grey is no "
        "change. Below each difference are the model's probability for the target, and the share "
        "of oracles that predict the target."
    )
    return replace(gallery(rows.items(), caption), notes=notes)


def mean_change(view: View) -> Plot:
    all_keys = view.rows("maps", view.runs[0])
    keys = all_keys.sort_values("target").head(MOST_TARGETS_IN_PLOT)
    maps = view.results.maps[keys.index]
    figure, (upper, lower) = grid(2, len(keys), min(3.6, 0.5 + 17 / len(keys)))
    peak, swing = (max(np.abs(maps[:, kind]).max(), 1e-6) for kind in (0, 1))
    for above, below, (amount, signed), target in zip(
        upper, lower, maps, keys["target"], strict=True
    ):
        above.imshow(amount, cmap="magma", vmin=0, vmax=peak)
        below.imshow(signed, cmap="PuOr_r", vmin=-swing, vmax=swing)
        above.set_title(f"to {target}", size="medium")
        for axes in (above, below):
            axes.set_axis_off()
    caption = (
        f"The mean change over all explanations. Above: its size, up to {peak * 127.5:.0f} grey "
        "levels. Below: orange is brighter and purple darker. A spot that stays in one place, away "
        "from the anatomy, points to a shortcut."
    )
    more = (
        f" The first {MOST_TARGETS_IN_PLOT} targets are shown." if len(all_keys) > len(keys) else ""
    )
    return plot(figure, caption + more)


def ta_against_ota(views: Sequence[View]) -> Plot:
    """The subjects have the same runs, so one legend serves all."""
    columns = min(len(views), 3)
    if len(views) == 1:
        figure, places = panels(1, 3.4)
    else:
        figure, rows = grid(
            -(-len(views) // columns), columns, 0.7 + 2.7 * -(-len(views) // columns)
        )
        places = [axes for row in rows for axes in row]
    for axes, view in zip(places, views, strict=False):
        _scatter(axes, view)
    for axes in places[len(views) :]:
        axes.set_axis_off()
    figure.set_figheight(max(figure.get_figheight(), 0.4 + 0.2 * len(views[0].runs)))
    figure.legend(*places[0].get_legend_handles_labels(), loc="outside right center")
    caption = (
        "Each point is a run. Meaningful explanations lie at the upper right, and adversarial ones "
        "at the lower right. A control's height is the OTA that is reached without the trained "
        "model."
    )
    return plot(figure, caption)


def _scatter(axes: Axes, view: View) -> None:
    for run in view.runs:
        x, y = (view.estimates(run).loc[metric] for metric in ("ta", "ota"))
        colour = METHOD_COLOURS[run.method]
        shape = SHAPES[view.plan.cells.index(run.cell) if run.subject else -1 - run.cell.masked]
        axes.plot([x["low"], x["high"]], [y["value"]] * 2, color=colour, lw=0.8)
        axes.plot([x["value"]] * 2, [y["low"], y["high"]], color=colour, lw=0.8)
        axes.plot(x["value"], y["value"], shape, color=colour, ms=5, label=label_of(run))
    axes.plot([0, 1], [0, 1], ":", color="grey", lw=0.8)
    axes.set(xlim=(-0.04, 1.04), ylim=(-0.04, 1.04), aspect=1, title=view.name)
    axes.set(xlabel="TA: the model predicts the target", ylabel="OTA: oracles predict it")
