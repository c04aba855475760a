"""Shows the time lines of each site and task, and every alarm."""

import math
from collections.abc import Iterator

import numpy as np
import pandas as pd

from shortcut_audit.audits.alignment.results import REFERENCE
from shortcut_audit.audits.monitor.audit import MonitorAudit
from shortcut_audit.audits.monitor.criteria import ALARM, SERIES, what_changed
from shortcut_audit.audits.monitor.periods import period_name
from shortcut_audit.audits.monitor.results import Results
from shortcut_audit.audits.protocol import Context, Sections
from shortcut_audit.core.blocks import Block, Details, Heading, Plot, Section, Table
from shortcut_audit.core.pictures import COLOURS, grid, plot
from shortcut_audit.core.wording import PERCENT, estimate, number, where

METHOD = (
    "An alarm says that the scores or the inputs have left those of the reference, by more than "
    "chance and by enough to matter. It does not say that the model has become worse: only labels "
    "measure that. An alarm rests on its own period and the earlier ones, so a later period never "
    "changes it. Without labels, a rate's range is meant to hold the truth nine times in ten."
)
METRICS = {"flagged": "Flagged", "sensitivity": "Sensitivity", "specificity": "Specificity"}
# An axis names this many periods.
MOST_TICKS = 8
# The page draws this many sites and tasks, those with an alarm first. The others get their table.
MOST_DRAWN = 12


def section(audit: MonitorAudit, context: Context, results: Results) -> Section:
    return monitor_section(results, context.result.findings)


def monitor_section(results: Results, findings: pd.DataFrame) -> Section:
    alarms, blocks = where(findings, check=ALARM.name), list[Block]()
    briefs = []
    for _, row in alarms.iterrows():
        text = " ".join(row[["reason", "advice"]].dropna())
        briefs.append(f"{row['task']}: {text}" if pd.notna(row["task"]) else text)
    series = [own for _, own in results.periods.groupby(SERIES, dropna=False, sort=False)]
    for place, own in enumerate(sorted(series, key=lambda own: not own["alarm"].iloc[-1])):
        keys = own.iloc[0][[key for key in SERIES if results.periods[key].nunique() > 1]]
        blocks += [Heading(", ".join(keys))] if len(keys) else []
        blocks += [_time_lines(own)] if place < MOST_DRAWN else []
        blocks.append(Details("Every period", [_periods(own)]))
    about = {"check": ("forecast", "selection")}
    return Section("monitor", "Over time", briefs, blocks, [METHOD], about)


def _time_lines(rows: pd.DataFrame) -> Plot:
    figure, panels = grid(len(METRICS), 1, height=4.8)
    places, is_measured = np.arange(len(rows)), rows["is_measured"].to_numpy()
    for (axes,), (metric, title) in zip(panels, METRICS.items(), strict=True):
        for place in places[rows["alarm"]]:
            axes.axvspan(place - 0.5, place + 0.5, color=COLOURS[1], alpha=0.15, lw=0)
        axes.axhline(rows[f"{metric}_{REFERENCE}"].iloc[0], color="grey", ls="--", lw=1)
        axes.vlines(places, rows[f"{metric}_low"], rows[f"{metric}_high"], alpha=0.5)
        faces = np.where(is_measured | (metric == "flagged"), COLOURS[0], "white")
        axes.scatter(places, rows[metric], 16, faces, edgecolors=COLOURS[0], zorder=3)
        axes.yaxis.set_major_formatter("{x:.0%}")
        axes.set_ylabel(title)
    named = places[:: -math.ceil(len(rows) / MOST_TICKS)]
    axes.set_xticks(named, map(period_name, rows["period"].iloc[named]), rotation=20, ha="right")
    return plot(
        figure,
        "Shaded periods have an alarm, and the dashed line is the reference. Filled points are "
        "measured, and open ones are estimated without labels.",
    )


def _periods(rows: pd.DataFrame) -> Table:
    header = ["Period", "Images", *METRICS.values(), "Rates", "Alarm"]
    cells = [[*_cells(row)] for _, row in rows[::-1].iterrows()]
    return Table("The latest period comes first.", header, cells)


def _cells(row: pd.Series) -> Iterator[str]:
    yield from (period_name(row["period"]), f"{row['images']:,}")
    for metric in METRICS:
        ends = row[[metric, f"{metric}_low", f"{metric}_high"]].set_axis(["value", "low", "high"])
        is_known = ends.notna().all()
        yield estimate(ends, PERCENT) if is_known else number(ends["value"], PERCENT)
    yield "measured" if row["is_measured"] else "estimated"
    yield what_changed(row) if row["alarm"] else "none"


SECTIONS = Sections(section)
