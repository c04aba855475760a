"""The checks of a shift's counterfactuals, and where they lie in a model's features."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from scipy.ndimage import gaussian_filter1d

from shortcut_audit.audits.stress.report.view import label_of
from shortcut_audit.core.blocks import Block, Plot, Table, Text
from shortcut_audit.core.pictures import DASHES, panels, plot
from shortcut_audit.core.wording import PERCENT, estimate, number
from shortcut_audit.generators.validity.findings import MEASURES

BINS, SMOOTHING = 120, 4


def check_blocks(checks: pd.DataFrame) -> Iterator[Block]:
    cells = []
    for _, row in checks.iterrows():
        name, side, style = MEASURES[row["metric"]]
        limit = f"{side} {number(row['limit'], style)}" if pd.notna(row["limit"]) else ""
        cells.append(
            [
                row["generator"],
                name.format(row["attribute"]),
                estimate(row, style),
                limit,
                row["verdict"],
            ]
        )
    caption = "The limits are our own, and catch gross failures. Too faint an edit can pass them."
    yield Table(caption, ["Generator", "Check", "Measured", "Limit", "Verdict"], cells)
    if checks["attribute"].isna().all():
        yield Text("No other attribute was checked for drift. To check one, add it to the graph.")


def overlay(components: pd.DataFrame, realism: pd.DataFrame, model: str) -> Plot:
    by_component = components.groupby("component")
    figure, all_axes = panels(len(by_component), height=2.4)
    for axes, (component, rows) in zip(all_axes, by_component, strict=True):
        edges = np.histogram_bin_edges(rows["position"], BINS)
        for _, cloud in rows.groupby(["test", "generator"], dropna=False, sort=False):
            density = gaussian_filter1d(
                np.histogram(cloud["position"], edges, density=True)[0], SMOOTHING
            )
            label = label_of(cloud.iloc[0]).replace("Forecast", "Generated")
            axes.plot(
                (edges[1:] + edges[:-1]) / 2,
                density,
                linestyle=DASHES[len(axes.lines) % len(DASHES)],
                label=label,
            )
        axes.set(
            xlabel=f"Component {component} ({rows['explained'].iloc[0]:.0%} of the variance)",
            yticks=[],
        )
    figure.legend(*all_axes[0].get_legend_handles_labels(), loc="outside upper center", ncols=4)
    closed = "; ".join(
        f"“{row['generator']}” {estimate(row, PERCENT)}" for _, row in realism.iterrows()
    )
    return plot(
        figure,
        f"The images in the principal components of the features of {model}. The share of the "
        f"distance between the domains that was closed, in all features: {closed}. The remaining "
        "distance may be the generator's fault, or the difference between the patients.",
    )
