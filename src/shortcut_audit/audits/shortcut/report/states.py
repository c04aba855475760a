"""The share of test images in each RWR state, by injection rate and by epoch."""

from itertools import cycle
from typing import Any

import pandas as pd
from matplotlib.ticker import MaxNLocator, PercentFormatter

from shortcut_audit.audits.shortcut.report.view import by_rates, rates_label
from shortcut_audit.core.blocks import Block, Plot
from shortcut_audit.core.pictures import panels, plot
from shortcut_audit.core.wording import where

STATE_STYLES = {
    "right_reason": ("Right for the right reason", "#0072B2"),
    "only_aligned": ("Right only when the marker agrees", "#D55E00"),
    "only_conflict": ("Right only in conflict", "#F0E442"),
    "wrong": ("Wrong", "#BBBBBB"),
}
MOST_RATES_SHOWN = 5
STATES = (
    "Each test image is classified with the marker agreeing with its label, and in conflict with "
    "it. “Right for the right reason” means right both times, so for a reason other than this "
    "marker. That reason may still be a shortcut that the data came with."
)


def state_blocks(summary: pd.DataFrame, epochs: pd.DataFrame) -> list[Block]:
    plots = [
        _plot(model, rows, where(epochs, model=model))
        for model, rows in summary.groupby("model", sort=False)
    ]
    return [*plots]


def _plot(model: str, summary: pd.DataFrame, epochs: pd.DataFrame) -> Plot:
    tracks = list(by_rates(epochs))
    last = len(tracks) - 1
    chosen = sorted({round(n * last / (MOST_RATES_SHOWN - 1)) for n in range(MOST_RATES_SHOWN)})
    figure, (bars, *areas) = panels(
        1 + len(chosen), 2.7, [len(chosen) / 2.5 + 0.3] + [1] * len(chosen)
    )
    labels, colours = zip(*STATE_STYLES.values(), strict=True)
    fills: list[dict[str, Any]] = [
        {"color": colour, "hatch": hatch, "edgecolor": "white", "linewidth": 0}
        for colour, hatch in zip(colours, cycle(["", "///", "...", "xx", "--"]), strict=False)
    ]
    names = [rates_label(rates).replace(", others ", "/").replace("%", "") for rates, _ in tracks]
    shares = [where(summary, metric=state)["value"].to_numpy() for state in STATE_STYLES]
    for number, share in enumerate(shares):
        below = sum(shares[:number])
        bars.bar(names, share, bottom=below, label=labels[number], **fills[number])
    bars.set(title="Epoch that was kept", xlabel="Marked in training (%)", ylim=(0, 1))
    bars.tick_params(axis="x", rotation=90 * (len(names) > MOST_RATES_SHOWN))
    bars.yaxis.set_major_formatter(PercentFormatter(1))
    for axes, (rates, rows) in zip(areas, (tracks[n] for n in chosen), strict=True):
        wide = rows.pivot(index="epoch", columns="metric", values="value")
        for number, state in enumerate(STATE_STYLES):
            below = wide[list(STATE_STYLES)[:number]].sum(axis=1)
            axes.bar(wide.index.astype(int), wide[state], 1, below, **fills[number])
        axes.set(
            title=rates_label(rates).replace(", ", "\n"), xlabel="Epoch", ylim=(0, 1), yticks=[]
        )
        axes.xaxis.set_major_locator(MaxNLocator(3, integer=True, min_n_ticks=1))
        axes.margins(x=0)
    figure.legend(loc="outside lower center", ncols=len(STATE_STYLES))
    return plot(figure, f"The states under “{model}”, by injection rate and during training.")
