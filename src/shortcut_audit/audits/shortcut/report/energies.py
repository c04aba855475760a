"""Where Grad-CAM finds each model's evidence, in numbers and in triplets."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from shortcut_audit.audits.shortcut.report.dose import against_dose
from shortcut_audit.audits.shortcut.report.view import by_rates, rates_label
from shortcut_audit.core.blocks import Block, Gallery, Table
from shortcut_audit.core.pictures import gallery, panels, plot, under_heat
from shortcut_audit.core.wording import estimate, one, where
from shortcut_audit.edits.config import Rates

ENERGIES = {
    "marker_energy": "On the marker",
    "marker_energy_control": "Same place, no marker",
    "anatomy_energy": "On the anatomy",
    "anatomy_energy_control": "Anatomy, no marker",
}
ENERGY = (
    "Grad-CAM maps where a model finds evidence for “{}”. The energy of a region is the map's mean "
    "inside it over its mean in the whole image, so 1 is no more than elsewhere. Each map is "
    "scaled to its peak, so a faint one says little; an empty one is left out. Energies are "
    "comparable only between maps of one size, and between markers in one place. Reliance is the "
    "firmer measure."
)
SETS = {"easy": "Easy", "robust": "Robust", "conflict": "Conflict"}
CAPTIONS = {
    "sets": "{} across the three test sets. Extreme images are those that the marker moves most.",
    "two": "{} and {} on the same “{}” images. Extreme images are chosen so that "
    "the first model looks at the marker and the second at the body, and are not typical.",
}


def energy_blocks(summary: pd.DataFrame, marked: str) -> list[Block]:
    outlined = summary[summary["metric"].str.startswith("anatomy")]["n"].any()
    metrics = list(ENERGIES)[: 4 if outlined else 2]
    figure, all_axes = panels(len(metrics), 2.7)
    for position, (axes, metric) in enumerate(zip(all_axes, metrics, strict=True)):
        against_dose(axes, where(summary, metric=metric), ENERGIES[metric])
        axes.axhline(1, color="grey", linewidth=0.5)
        if position % 2:
            axes.sharey(all_axes[position - 1])
            axes.autoscale()
    all_axes[0].legend()
    rows = [
        [
            model,
            rates_label(rates),
            *(_with_n(one(rate_rows, metric=m)) for m in metrics),
            _maps(rate_rows),
        ]
        for model, model_rows in summary.groupby("model", sort=False)
        for rates, rate_rows in by_rates(model_rows)
    ]
    header = ["Model", "Marked", *map(ENERGIES.__getitem__, metrics), "Maps with / without marker"]
    anatomy = f"The anatomy is the data's masks or boxes of “{marked}” images."
    return [
        plot(figure, "Grad-CAM energies by injection rate."),
        Table(anatomy if outlined else "No mask or box marks the anatomy.", header, rows),
    ]


def triplet_galleries(
    table: pd.DataFrame, images: NDArray[np.uint8], marked: str
) -> Iterator[Gallery]:
    for _, triplet in table.groupby("triplet"):
        rows, notes, names = [], [], []
        for strip, strip_rows in triplet.groupby("strip", sort=False):
            first, layers = strip_rows.iloc[0], images[strip_rows.index]
            names.append(
                f"“{first['model']}” at {rates_label(Rates(*first[['inject_p', 'other_p']]))}"
            )
            if strip == "input":
                rows.append(("Input", layers[:, :3]))
                notes.append(strip_rows["pick"].tolist())
            else:
                rows.append((SETS.get(strip, names[-1]), under_heat(layers[:, :3], layers[:, 3])))
                notes.append([_note(panel, strip in SETS) for _, panel in strip_rows.iterrows()])
        kind = "sets" if triplet["kind"].iloc[0] == "sets" else "two"
        caption = CAPTIONS[kind].format(*names[1:], marked)
        legend = (
            f" p is the probability of “{marked}” under the first seed, and E is the marker's "
            "energy."
        )
        yield replace(gallery(rows, caption + legend), notes=notes)


def _with_n(row: pd.Series) -> str:
    return estimate(row) + (f", n\xa0=\xa0{row['n']:,}" if row["n"] else "")


def _maps(rows: pd.DataFrame) -> str:
    value = rows.set_index("metric")["value"]
    return (
        "{map_side:.0f} x {map_side:.0f}; peak {map_peak:.2g} / {map_peak_control:.2g}; "
        "empty {empty_maps:.0%} / {empty_maps_control:.0%}"
    ).format(**value)


def _note(panel: pd.Series, with_pick: bool) -> str:
    energy = "no map" if pd.isna(panel["marker_energy"]) else f"E {panel['marker_energy']:.1f}"
    return f"{panel['pick']}\n" * with_pick + f"p {panel['probability']:.2f}, {energy}"
