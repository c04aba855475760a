"""The findings and their evidence, as far as they need no image."""

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING

import pandas as pd

from shortcut_audit.audits.review.report.tables import (
    CHAIN,
    chain_blocks,
    missing_table,
    sensitivity_table,
    spread_table,
    subgroup_tables,
)
from shortcut_audit.core.blocks import Block, Details, Heading, Table, Text
from shortcut_audit.core.findings import deciding
from shortcut_audit.core.links import cases_link
from shortcut_audit.core.pictures import COLOURS, DASHES, MARKERS, panels, plot
from shortcut_audit.core.results import AuditResult
from shortcut_audit.core.wording import allowed, estimate, where

METHOD = (
    "Each check compares an interval with a limit that was set beforehand. The check fails if the "
    "interval lies beyond the limit, passes if the interval lies within, and is otherwise "
    "inconclusive. Of several comparisons the worst is shown, and its interval is "
    "Bonferroni-corrected on the side that a fail rests on. Intervals come from a bootstrap over "
    "groups."
)
METHODS = [METHOD, CHAIN]
if TYPE_CHECKING:
    from matplotlib.axes import Axes

TITLES = {
    "roc": ("ROC curve", "1 \N{MINUS SIGN} specificity", "Sensitivity"),
    "calibration": ("Calibration curve", "Predicted probability", "Observed share"),
}
STRATEGIES = {
    "net_benefit": "Act from that score on",
    "net_benefit_at_threshold": "Act on the model's decision",
    "treat_all": "Treat all",
    "treat_none": "Treat none",
}


def tally(result: AuditResult, model: str) -> str:
    counts = deciding(where(result.findings, model=model))["verdict"].value_counts(sort=False)
    return f"The findings on “{model}”: {', '.join(f'{n} {v}' for v, n in counts.items())}."


def evidence_blocks(result: AuditResult, model: str, curves: pd.DataFrame) -> Iterator[Block]:
    findings, summary = (where(table, model=model) for table in (result.findings, result.summary))
    if summary["task"].isna().all():
        yield from _of_task(findings, summary, curves, model)
        return
    yield Heading(f"“{model}”: each task")
    for task, rows in summary.groupby("task", sort=False):
        parts = _of_task(where(findings, task=task), rows, where(curves, task=task), task)
        yield Details(task, list(parts))
    yield from findings_blocks(findings[findings["task"].isna()])


def findings_blocks(findings: pd.DataFrame) -> Iterator[Block]:
    decisive = deciding(findings)
    parts = {
        "The checks that the model passes": where(decisive, verdict="pass"),
        "Findings on the evidence and on other models": findings.drop(decisive.index),
    }
    if len(problems := decisive[decisive["verdict"] != "pass"]):
        yield _table(problems)
    yield from (Details(title, [_table(rows)]) for title, rows in parts.items() if len(rows))


def _of_task(
    findings: pd.DataFrame, summary: pd.DataFrame, curves: pd.DataFrame, name: str
) -> Iterator[Block]:
    parts: dict[str, list[Block]] = {
        "curves and confusion matrix": [
            *curve_blocks(curves, where(summary, metric="auc")["n"].max())
        ],
        "net benefit": [*benefit_blocks(curves)],
        "findings": [*findings_blocks(findings)],
        "missing labels": [*missing_table(summary)],
        "subgroups": [*subgroup_tables(summary), *spread_table(summary)],
        "attributes": [*chain_blocks(summary)],
        "markers and perturbations": [*sensitivity_table(summary)],
    }
    for title, blocks in parts.items():
        if blocks:
            yield Heading(f"“{name}”: {title}")
            yield from blocks


def _table(findings: pd.DataFrame) -> Table:
    rows = [
        [
            row["title"],
            row["verdict"],
            estimate(row) if pd.notna(row["low"]) else "",
            allowed(row),
            row["reason"],
        ]
        for _, row in findings.iterrows()
    ]
    links = [cases_link(row) for _, row in findings.iterrows()]
    header = ["Check", "Verdict", "Value", "Allowed", "Why"]
    return Table("Each row is one finding.", header, rows, links)


def curve_blocks(curves: pd.DataFrame, labelled: int) -> Iterator[Block]:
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
    if len(classes) != 2:
        caption += " Its classes are pooled, and calibration is of the likeliest."
    yield plot(figure, caption)
    cells = [
        [name * (not number), true, *(f"{n:,}" for n in where(rows, class_name=true)["n"])]
        for name, rows in matrices.items()
        for number, true in enumerate(classes)
    ]
    if cells:
        is_estimated = matrices["All images"]["n"].sum() > labelled
        note = " The images without a label are estimated from the rest." if is_estimated else ""
        header = ["Images", "Labelled", *(f"Predicted {name}" for name in classes)]
        yield Table(f"The confusion matrix, overall and by site.{note}", header, cells)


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
            f"do better than treating all and than treating none {where_better}."
        )
        if rows["class_name"].nunique() == 1:
            yield _decision_curve(lines, prevalence, max([3 * prevalence, *(1.3 * better[-1:])]))


def _decision_curve(lines: Mapping[str, pd.DataFrame], prevalence: float, end: float) -> Block:
    figure, (axes,) = panels(1)
    for number, (curve, label) in enumerate(STRATEGIES.items()):
        line, colour = lines[curve], COLOURS[number]
        axes.plot(line["y"], color=colour, linestyle=DASHES[number], label=label)
        axes.fill_between(line.index, line["low"], line["high"], color=colour, alpha=0.15, lw=0)
    axes.set(xlim=(0, min(end, 1)), ylim=(-0.2 * prevalence, 1.1 * prevalence))
    axes.set(title="Decision curve", xlabel="Risk from which one would act", ylabel="Net benefit")
    figure.legend(loc="outside right center")
    caption = (
        "Net benefit is the true positives for each patient, less the false positives times the "
        "odds of the risk. The prevalence is the required one, or else that of the test images."
    )
    return plot(figure, caption)


def _draw(axes: "Axes", rows: pd.DataFrame, curve: str, name: str, number: int) -> None:
    colour, mark, points = COLOURS[number], MARKERS[number + 1], where(rows, curve=curve)
    marker = mark if curve == "calibration" else ""
    line = {"linestyle": DASHES[number + 1], "marker": marker, "markersize": 4, "label": name}
    axes.plot(points["x"], points["y"], color=colour, **line)
    if curve == "roc":
        point = where(rows, curve="operating_point")
        axes.plot(point["x"], point["y"], mark, color=colour)
